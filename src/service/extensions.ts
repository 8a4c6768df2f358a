import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { AgentMiddleware } from "langchain";
import { z } from "zod";
import type { LocalTool } from "../agent/toolbox/toolbox.ts";
import { messageOf, SkillhostError } from "../errors/skillhost-error.ts";
import type { SourceKinds } from "../skills/sources/open-source.ts";
import type { Settings } from "./settings.ts";

/** What an extension module exports as its default. */
export interface Extension {
  tools?: LocalTool[];
  middleware?: AgentMiddleware[];
  sources?: SourceKinds;
}

const callable = z.custom((value) => typeof value === "function", "Expected a function");

const shape = z.strictObject({
  tools: z
    .array(
      z.looseObject({
        name: z.string(),
        description: z.string(),
        input: z.looseObject({}),
        call: callable,
        tenants: z.array(z.string()).optional(),
      }),
    )
    .optional(),
  middleware: z.array(z.looseObject({ name: z.string() })).optional(),
  sources: z.record(z.string(), callable).optional(),
});

export async function loadExtensions({ config, configDir }: Settings): Promise<Required<Extension>> {
  const all: Required<Extension> = { tools: [], middleware: [], sources: {} };
  for (const name of config.extensions) {
    const { tools = [], middleware = [], sources } = await load(name, configDir);
    all.tools.push(...tools);
    all.middleware.push(...middleware);
    Object.assign(all.sources, sources);
  }
  return all;
}

async function load(name: string, from: string): Promise<Extension> {
  try {
    const file = createRequire(join(from, "/")).resolve(name);
    const { default: extension } = await import(pathToFileURL(file).href);
    const { error } = shape.safeParse(extension);
    if (error) throw new Error(`its default export is wrong. ${z.prettifyError(error)}`);
    return extension;
  } catch (cause) {
    throw new SkillhostError(500, "invalid_extension", `The extension ${name} cannot be loaded: ${messageOf(cause)}`, {
      cause,
    });
  }
}
