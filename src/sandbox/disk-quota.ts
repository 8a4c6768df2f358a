// An unprivileged process can put no quota on a folder, so a local sandbox's is enforced by measuring. To measure
// means to visit every file. But no thread can have grown by more than the disk's free space has shrunk, and that is
// one system call.
import { LRUCache } from "lru-cache";
import { diskSpace, hasRoom, noRoom } from "../db/disk-space.ts";
import { MB, type SandboxFiles, type SandboxOptions } from "./provider.ts";

/** A command may write this much even so, which leaves it able to delete things. */
const SLACK_BYTES = MB / 4;
/** Others' deletions can hide a thread's writes, so one that stays busy is measured this often in any case. */
const MEASURE_EVERY_MS = 60_000;

export interface DiskQuota {
  /** Comes before a sandbox may write. `isEmpty` spares it the first measurement. */
  begin(id: string, isEmpty: boolean): Promise<void>;
  /** Why what the sandbox has written since this time cannot be kept, if it cannot. */
  check(id: string, files: SandboxFiles, sinceMs: number): Promise<string | undefined>;
}

export function createDiskQuota({ dataDir, config }: Pick<SandboxOptions, "dataDir" | "config">): DiskQuota {
  const quota = config.disk_mb * MB;
  const measured = new LRUCache<string, { total: number; written: number; atMs: number }>({ max: 10_000 });
  /** The sum of all falls in free space so far. */
  let written = 0;
  let lastFree = 0;

  async function sample(): Promise<void> {
    const { free } = await diskSpace(dataDir);
    if (Number.isFinite(free)) written += Math.max(0, lastFree - free);
    lastFree = free;
  }

  return {
    async begin(id, isEmpty) {
      await sample();
      if (isEmpty) measured.set(id, { total: 0, written, atMs: Date.now() });
    },

    async check(id, files, sinceMs) {
      const [, isRoomy] = await Promise.all([sample(), hasRoom(dataDir)]);
      const last = measured.get(id);
      const room = last && isRoomy ? Math.max(quota - last.total, SLACK_BYTES) : SLACK_BYTES;
      const isDue = !last || Date.now() - Math.max(last.atMs, sinceMs) > MEASURE_EVERY_MS;
      if (!isDue && written - last.written <= room) return undefined;
      const before = { written, atMs: Date.now() };
      const { total, recent } = await files.usage(sinceMs);
      measured.set(id, { total, ...before });
      if (recent <= SLACK_BYTES) return undefined;
      if (!isRoomy) return noRoom().message;
      return total > quota
        ? `A thread may hold ${config.disk_mb} MB in /workspace, /tmp and its home folder together (sandbox.disk_mb).`
        : undefined;
    },
  };
}
