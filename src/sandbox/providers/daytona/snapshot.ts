import { setTimeout as sleep } from "node:timers/promises";
import { type Daytona, DaytonaError, Image } from "@daytona/sdk";
import { keyOf } from "../../folder-cache.ts";
import type { ProviderOptions } from "../../provider.ts";
import { imageRecipe } from "../remote/image.ts";
import { unless, withRetries } from "./retry.ts";

const POLL_MS = 1000;
const BUILD_WAIT_MS = 3_600_000;

export interface Snapshot {
  /** It stands for all that goes into the snapshot, so replicas and deployments with equal settings share one. */
  name: string;
  /** Builds or wakes it, or waits for the server that is doing so. */
  ensure(progress: (line: string) => void): Promise<void>;
}

/** A snapshot fixes its sandboxes' size. Daytona builds the image only once for those that differ in nothing else. */
export function standardSnapshot(
  daytona: Daytona,
  { config, standard, env }: ProviderOptions,
  memory: number,
): Snapshot {
  const { image: base, cpu, region = env.DAYTONA_TARGET } = config.daytona;
  const { lines, key } = imageRecipe(standard);
  // Skills and their packages take room beside what commands may write.
  const resources = { cpu, memory, disk: Math.ceil(config.disk_mb / 1024) + 1 };
  const name = keyOf("skillhost", key, base, resources, region);
  let pending: Promise<void> | undefined;

  async function ensure(progress: (line: string) => void): Promise<void> {
    let isAwaited = false;
    for (const end = Date.now() + BUILD_WAIT_MS; Date.now() < end; await sleep(POLL_MS)) {
      const found = await withRetries(() => daytona.snapshot.get(name)).catch(unless(404));
      if (found?.state === "active") return;
      if (!found) {
        progress(`Building the snapshot ${name} with the standard set. This happens once, and takes some minutes.`);
        const image = Image.base(base).dockerfileCommands(lines);
        const build = () => daytona.snapshot.create({ name, image, resources }, { onLogs: progress });
        if (await withRetries(build).catch(unless(409))) return;
      } else if (found.state === "error" || found.state === "build_failed") {
        if (isAwaited) throw new DaytonaError(`the snapshot ${name} could not be built: ${found.errorReason}`);
        await withRetries(() => daytona.snapshot.delete(found)).catch(unless(404));
      } else if (found.state === "inactive") await withRetries(() => daytona.snapshot.activate(found));
      else if (!isAwaited) {
        progress(`Waiting for the snapshot ${name}, which is ${found.state}.`);
        isAwaited = true;
      }
    }
    throw new DaytonaError(`the snapshot ${name} is not ready after an hour. Delete it in Daytona's dashboard`);
  }

  return { name, ensure: (progress) => (pending ??= ensure(progress).finally(() => (pending = undefined))) };
}
