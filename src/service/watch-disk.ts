import { setTimeout } from "node:timers/promises";
import { diskSpace, hasRoom } from "../db/disk-space.ts";
import type { Store } from "./store.ts";

const PERIOD_MS = 2000;

/** What to tell the operator while the data folder's disk has no room for files. */
export async function diskProblem(dataDir: string): Promise<string | undefined> {
  if (await hasRoom(dataDir)) return undefined;
  const megabytes = Math.floor((await diskSpace(dataDir)).free / 2 ** 20);
  return `The disk that holds ${dataDir} is full, with ${megabytes} MB left, so no more files are stored. Delete threads, or free some space.`;
}

/** Logs when the disk fills up and when it has room again, and tends it. Gives the function that stops this. */
export function watchDisk({ disk, log, settings }: Store): () => Promise<void> {
  const stop = new AbortController();
  const { signal } = stop;
  let wasFull = false;

  async function report(): Promise<void> {
    const problem = await diskProblem(settings.dataDir);
    if (problem && !wasFull) log.error({ code: "disk_full" }, problem);
    if (!problem && wasFull) log.info("the disk has room again");
    wasFull = problem !== undefined;
  }

  async function watch(): Promise<void> {
    do {
      await report();
      await disk.tend(signal).catch((error: unknown) => log.error({ err: error }, "tending the disk failed"));
    } while (await setTimeout(PERIOD_MS, true, { signal, ref: false }).catch(() => false));
  }

  const watching = watch();
  return () => {
    stop.abort();
    return watching;
  };
}
