import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readStandardSet } from "../../src/sandbox/environment/standard-set.ts";
import { Engine } from "../../src/sandbox/providers/docker/engine.ts";
import { dockerfileOf, standardImage } from "../../src/sandbox/providers/docker/image.ts";
import { sandboxSettings } from "../../src/sandbox/settings.ts";
import { baseImage, buildImage, startMachine } from "./machine/machine.ts";

/** The whole standard set would take an emulated machine some twenty minutes to load. */
const standard_set = { without: ["*"], programs: ["git", "curl", "procps"] };
const LOADED = "skillhost-test-core:latest";

/** The engine that DOCKER_HOST names, or else one in a virtual machine. It has the image for the settings in `config`. */
export async function startEngine() {
  const given = process.env.DOCKER_HOST;
  const docker = { timeout_seconds: 120, ...(!given && { base_image: (await baseImage()).tag }) };
  const config = sandboxSettings.parse({ standard_set, docker });
  const options = { config, standard: readStandardSet(config) };
  const { tag, text } = dockerfileOf(options);
  if (given) {
    await standardImage(new Engine(given, process.env, 120), options).ensure(console.log);
    return { dockerHost: given, config: { standard_set, docker }, image: tag, stop: async () => {} };
  }
  // The machine has no network, so the image is built here.
  const context = mkdtempSync(join(tmpdir(), "skillhost-test-"));
  writeFileSync(join(context, "Dockerfile"), text);
  const archive = await buildImage({ tag: LOADED, context }).finally(() => rmSync(context, { recursive: true }));
  const machine = await startMachine({ images: [archive] });
  const [repo, version] = tag.split(":");
  await new Engine(machine.dockerHost, {}, 120).docker.getImage(LOADED).tag({ repo: repo!, tag: version });
  return { dockerHost: machine.dockerHost, config: { standard_set, docker }, image: tag, stop: () => machine.stop() };
}
