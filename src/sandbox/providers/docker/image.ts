import { Readable } from "node:stream";
import { keyOf } from "../../folder-cache.ts";
import type { ProviderOptions } from "../../provider.ts";
import { archiveOf } from "../../workspace/shell-files.ts";
import { imageRecipe } from "../remote/image.ts";
import type { Engine } from "./engine.ts";

export interface StandardImage {
  /** Its tag stands for all that goes into it, so servers with equal settings share one. */
  name: string;
  /** Builds it, or pulls the one that the operator named, unless the engine has it. */
  ensure(progress: (line: string) => void): Promise<void>;
}

export function dockerfileOf({ config, standard }: Pick<ProviderOptions, "config" | "standard">): {
  tag: string;
  text: string;
} {
  const { lines, key } = imageRecipe(standard);
  const base = config.docker.base_image;
  return { tag: `skillhost-sandbox:${keyOf("set", key, base)}`, text: [`FROM ${base}`, ...lines, ""].join("\n") };
}

export function standardImage(engine: Engine, options: Pick<ProviderOptions, "config" | "standard">): StandardImage {
  const { docker } = engine;
  const { tag, text } = dockerfileOf(options);
  const given = options.config.docker.image;
  const name = given ?? tag;
  let pending: Promise<void> | undefined;

  async function ensure(progress: (line: string) => void): Promise<void> {
    if (await engine.ask(docker.getImage(name).inspect(), 404)) return;
    if (given) return engine.follow(docker.pull(given), `pull ${given} (sandbox.docker.image)`, progress);
    progress(`Building the image ${tag} with the standard set. This happens once, and takes some minutes.`);
    const file = {
      path: "Dockerfile",
      kind: "file",
      mode: 0o644,
      size: Buffer.byteLength(text),
      modifiedMs: 0,
    } as const;
    const context = Readable.from(
      archiveOf([file], () => [Buffer.from(text)]),
      { objectMode: false },
    );
    await engine.follow(docker.buildImage(context, { t: tag, forcerm: true }), "build the sandboxes' image", progress);
  }

  return { name, ensure: (progress) => (pending ??= ensure(progress).finally(() => (pending = undefined))) };
}
