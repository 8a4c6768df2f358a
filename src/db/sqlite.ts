import { closeSync, existsSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { SqliteDialect } from "kysely";
import { LRUCache } from "lru-cache";

export function sqliteFile(dataDir: string): string {
  return join(dataDir, "skillhost.db");
}

export function sqliteDialect(dataDir: string, readOnly = false): SqliteDialect {
  if (!readOnly && !existsSync(sqliteFile(dataDir))) createPrivately(dataDir);
  const connection = new Sqlite(sqliteFile(dataDir), { timeout: 15_000 });
  // A connection that is opened read-only cannot remove the write-ahead log's files when it closes.
  if (readOnly) connection.pragma("query_only = ON");
  else {
    // This lets the file shrink, and costs nothing only before the first table is made.
    if (connection.pragma("page_count", { simple: true }) === 0) connection.pragma("auto_vacuum = INCREMENTAL");
    connection.pragma("journal_mode = WAL");
    connection.pragma("synchronous = NORMAL");
    // Without a limit, the log would keep the size of the largest transaction.
    connection.pragma(`journal_size_limit = ${8 * 2 ** 20}`);
  }
  return dialectOf(connection);
}

/** The file holds every conversation, so it is kept from other accounts, whose folder it may be in, and out of git. */
function createPrivately(dataDir: string): void {
  const isNewFolder = mkdirSync(dataDir, { recursive: true, mode: 0o700 }) !== undefined;
  if (isNewFolder) writeFileSync(join(dataDir, ".gitignore"), "*\n");
  closeSync(openSync(sqliteFile(dataDir), "a", 0o600));
}

export function memoryDialect(): SqliteDialect {
  return dialectOf(new Sqlite(":memory:"));
}

function dialectOf(connection: Sqlite.Database): SqliteDialect {
  connection.pragma("foreign_keys = ON");
  const statements = new LRUCache<string, Sqlite.Statement>({
    max: 300,
    // A deferred transaction that reads and then writes fails at once if another process wrote in between.
    memoMethod: (query) => connection.prepare(query === "begin" ? "begin immediate" : query),
  });
  function prepare(query: string): Sqlite.Statement {
    // Some pragmas take effect when they are prepared, and not when they are run.
    if (query.startsWith("pragma ")) return connection.prepare(query);
    // On a full disk SQLite rolls back by itself, and the error of a second rollback would hide that cause.
    return statements.memo(query === "rollback" && !connection.inTransaction ? "select 1" : query);
  }
  return new SqliteDialect({
    database: { prepare, close: () => void connection.close() },
  });
}
