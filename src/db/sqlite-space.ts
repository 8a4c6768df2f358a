import { statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { type Kysely, sql } from "kysely";
import { diskSpace, hasRoom } from "./disk-space.ts";
import { sqliteFile } from "./sqlite.ts";

/** What one step of shrinking moves, and so the room that it needs in the log: half a megabyte. */
const STEP_PAGES = 128;
/** SQLite's own default. */
const CHECKPOINT_PAGES = 1000;

async function pragma<Tables>(db: Kysely<Tables>, text: string): Promise<number> {
  const { rows } = await sql.raw<Record<string, number>>(`pragma ${text}`).execute(db);
  return Object.values(rows[0] ?? {})[0] ?? 0;
}

/** Rewrites, once, a file that was made without incremental vacuum. If it cannot now, the next start tries again. */
export async function makeShrinkable<Tables>(db: Kysely<Tables>, dataDir: string): Promise<void> {
  if ((await pragma(db, "auto_vacuum")) !== 0 || !(await hasRoom(dataDir, 2 * statSync(sqliteFile(dataDir)).size)))
    return;
  await pragma(db, "auto_vacuum = INCREMENTAL");
  await sql`vacuum`.execute(db).catch(() => {});
  await shrink(db, dataDir);
}

/** On a full disk, a checkpoint that has to grow the file can use up all the room that is left, and then fail. */
export async function setAutoCheckpoint<Tables>(db: Kysely<Tables>, isOn: boolean): Promise<void> {
  await pragma(db, `wal_autocheckpoint = ${isOn ? CHECKPOINT_PAGES : 0}`);
}

export async function hasFreePages<Tables>(db: Kysely<Tables>): Promise<boolean> {
  return (await pragma(db, "freelist_count")) >= STEP_PAGES && (await pragma(db, "auto_vacuum")) !== 0;
}

/**
 * Gives the pages of deleted rows, and the log, back to the disk. It works in short steps, between which other requests
 * are served, and leaves for the next time what another process keeps it from.
 */
export async function shrink<Tables>(db: Kysely<Tables>, dataDir: string, signal?: AbortSignal): Promise<void> {
  const file = sqliteFile(dataDir);
  let connection: Sqlite.Database | undefined;
  try {
    // This connection never waits for a lock, since that would hold the server's thread.
    const own = (connection = new Sqlite(file, { timeout: 0, fileMustExist: true }));
    own.pragma("synchronous = NORMAL");
    own.pragma("wal_autocheckpoint = 0");
    const read = (name: string): number => Number(own.pragma(name, { simple: true }));
    for (let hasMore = true; hasMore && !signal?.aborted; await setImmediate()) {
      const { free } = await diskSpace(dataDir);
      const checkpoint = (): boolean =>
        read("page_count") * read("page_size") - statSync(file).size <= free && read("wal_checkpoint(TRUNCATE)") === 0;
      // Holding the main connection keeps its transactions out of the step.
      hasMore = await db.connection().execute(async () => {
        const before = read("freelist_count");
        if (!checkpoint() && free < 2 * STEP_PAGES * read("page_size")) return false;
        own.pragma(`incremental_vacuum(${STEP_PAGES})`);
        return read("freelist_count") < before;
      });
    }
  } catch (error) {
    if (!(error instanceof Sqlite.SqliteError)) throw error;
  } finally {
    connection?.close();
  }
}
