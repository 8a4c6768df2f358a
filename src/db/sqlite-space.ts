import { statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { type Kysely, sql } from "kysely";
import { diskSpace, hasRoom } from "./disk-space.ts";
import { sqliteFile } from "./sqlite.ts";

/** What one step of shrinking moves, and so about the room that it needs in the log. */
const STEP_PAGES = 128;
const PAGE_BYTES = 4096;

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

/**
 * Has SQLite copy its log into the file whenever the log reaches this size, or never for 0. On a full disk, a checkpoint
 * that has to grow the file can use up all the room that is left, and then fail.
 */
export async function checkpointAt<Tables>(db: Kysely<Tables>, bytes: number): Promise<void> {
  await pragma(db, `wal_autocheckpoint = ${Math.ceil(bytes / PAGE_BYTES)}`);
}

export async function hasFreePages<Tables>(db: Kysely<Tables>): Promise<boolean> {
  return (await pragma(db, "freelist_count")) >= STEP_PAGES && (await pragma(db, "auto_vacuum")) !== 0;
}

/**
 * Gives the pages of deleted rows, and the log, back to the disk. It works in short steps, between which other requests
 * are served, and leaves for the next time what another process keeps it from.
 */
export async function shrink<Tables>(db: Kysely<Tables>, dataDir: string, signal?: AbortSignal): Promise<void> {
  let connection: Sqlite.Database | undefined;
  try {
    // This connection never waits for a lock, since that would hold the server's thread.
    const own = (connection = new Sqlite(sqliteFile(dataDir), { timeout: 0, fileMustExist: true }));
    own.pragma("synchronous = NORMAL");
    own.pragma("wal_autocheckpoint = 0");
    for (let hasMore = true; hasMore && !signal?.aborted; await setImmediate()) {
      // Holding the main connection keeps its transactions out of the step.
      hasMore = await db.connection().execute(async () => shrinkOnce(own, (await diskSpace(dataDir)).free));
    }
  } catch (error) {
    if (!(error instanceof Sqlite.SqliteError)) throw error;
  } finally {
    connection?.close();
  }
}

/** Gives whether another step is due. */
function shrinkOnce(connection: Sqlite.Database, freeBytes: number): boolean {
  const read = (name: string): number => Number(connection.pragma(name, { simple: true }));
  const unused = read("freelist_count");
  // The log may hold more new pages than the file has room to grow by. Then that many must go before it can be emptied.
  const excess = read("page_count") - Math.floor((statSync(connection.name).size + freeBytes) / read("page_size"));
  if (excess > unused) return false;
  if (excess <= 0 && read("wal_checkpoint(TRUNCATE)") !== 0) return false;
  connection.pragma(`incremental_vacuum(${Math.max(excess, STEP_PAGES)})`);
  return read("freelist_count") < unused;
}
