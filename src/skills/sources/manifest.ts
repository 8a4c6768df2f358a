import { dirname, resolve } from "node:path";
import { z } from "zod";
import { readYamlFile } from "../yaml-file.ts";
import { classify, resolvePath, resolveSource } from "./parse-source.ts";
import { sourceId, type SourceSpec, sourceSchema } from "./spec.ts";

/** What a deployment loads. Every path is absolute. */
export interface Manifest {
  /** Later ones win. */
  sources: SourceSpec[];
  /** The deployment's AGENTS.md. */
  memory?: string;
  /** Name to folder. */
  knowledge: Record<string, string>;
}

export function readManifest(file: string): Promise<Manifest> {
  const base = dirname(resolve(file));
  const path = z
    .string()
    .min(1)
    .transform((written) => resolvePath(written, base));
  const source = z
    .preprocess((entry) => (typeof entry === "string" ? classify(entry, base) : entry), sourceSchema)
    .transform((spec) => resolveSource(spec, base));
  const schema = z.strictObject({
    // Required, because a manifest that was cut short would otherwise retire every skill.
    sources: z
      .array(source, { error: "Expected a list of sources, or [] for none" })
      .superRefine(refuseRepeats, { when: ({ issues }) => issues.length === 0 }),
    memory: path.optional(),
    knowledge: z.record(z.string(), path).default({}),
  });
  return readYamlFile(file, schema);
}

function refuseRepeats(sources: SourceSpec[], context: z.RefinementCtx): void {
  const ids = sources.map(sourceId);
  for (const [index, id] of ids.entries()) {
    if (ids.indexOf(id) === index) continue;
    context.addIssue({ code: "custom", path: [index], message: `${id} is listed twice. Give each entry its own name` });
  }
}
