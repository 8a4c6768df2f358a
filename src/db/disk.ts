import pLimit from "p-limit";
import { ballastBytes, refillBallast, releaseBallastIfFull } from "./ballast.ts";
import type { Database } from "./database.ts";
import { isPostgres } from "./dialect.ts";
import { hasRoom } from "./disk-space.ts";
import { isDiskFull } from "./explain-error.ts";

/** The data folder's disk, as the database needs it. */
export interface Disk {
  /**
   * For work that must succeed on a full disk, such as deleting. It may be called twice. Afterwards the room that it has
   * freed is the disk's again.
   */
  evenIfFull<T>(work: () => Promise<T>): Promise<T>;
  /** Gives the room of deleted rows back to the disk. Between the steps of a long deletion, it makes room for the next. */
  reclaim(signal?: AbortSignal): Promise<void>;
  /** Reclaims room, and sets a little aside for `evenIfFull`. */
  tend(signal?: AbortSignal): Promise<void>;
}

export async function openDisk(db: Database, dataDir: string): Promise<Disk> {
  const sqlite = isPostgres(db) ? undefined : await import("./sqlite-space.ts");
  const inTurn = pLimit(1);
  let users = 0;

  async function reclaim(signal?: AbortSignal): Promise<void> {
    if (sqlite && ((await sqlite.hasFreePages(db)) || !(await hasRoom(dataDir))))
      await sqlite.shrink(db, dataDir, signal);
  }

  async function tend(signal?: AbortSignal): Promise<void> {
    await reclaim(signal);
    if (users === 0) await refillBallast(dataDir);
    // The log is kept smaller than the ballast, so that the ballast's room is enough to copy it into the file.
    const logBytes = (await ballastBytes(dataDir)) / 2;
    if (users === 0) await sqlite?.checkpointAt(db, logBytes);
  }

  async function makeRoom(): Promise<boolean> {
    if (!(await releaseBallastIfFull(dataDir))) return false;
    await sqlite?.checkpointAt(db, 0);
    await reclaim();
    return true;
  }

  async function withRoom<T>(work: () => Promise<T>): Promise<T> {
    users++;
    try {
      await makeRoom();
      return await work().catch(async (error: unknown) => {
        // The disk may have filled up during the work.
        if (isDiskFull(error) && (await makeRoom())) return work();
        throw error;
      });
    } finally {
      users--;
      await tend();
    }
  }

  return {
    reclaim,
    tend,
    // The ballast has room for one deletion at a time.
    evenIfFull: async (work) =>
      (await hasRoom(dataDir)) && inTurn.activeCount === 0 ? withRoom(work) : inTurn(() => withRoom(work)),
  };
}
