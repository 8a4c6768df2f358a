import { randomUUID } from "node:crypto";
import { type Kysely, sql } from "kysely";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { accessTables } from "./tables/access.ts";
import { catalogTables } from "./tables/catalog.ts";
import { runTables } from "./tables/runs.ts";
import { sandboxTables } from "./tables/sandboxes.ts";
import { searchTables } from "./tables/search.ts";
import { statisticsTables } from "./tables/statistics.ts";

/** Entry n takes the format from version n to n + 1. A released entry never changes. */
const migrations: ((db: Kysely<unknown>) => Promise<void>)[] = [
  async (db) => {
    const statements = [accessTables, catalogTables, searchTables, runTables, sandboxTables, statisticsTables].flat();
    for (const statement of statements) await sql.raw(statement).execute(db);
    await sql`insert into deployment (id) values (${randomUUID()})`.execute(db);
  },
];

const MIGRATION_LOCK = 0x736b696c;

/** Kysely's own migrator takes no lock and no transaction on SQLite, where `seed` and `serve` may start together. */
export async function migrate(db: Kysely<unknown>, dialect: "sqlite" | "postgres"): Promise<void> {
  await db.transaction().execute(async (tx) => {
    if (dialect === "postgres") await sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(tx);
    await sql`create table if not exists skillhost_migrations (version integer primary key)`.execute(tx);
    const { rows: applied } = await sql`select version from skillhost_migrations`.execute(tx);
    if (applied.length > migrations.length) {
      const message = `The database has format ${applied.length}, from a newer skillhost; this one reads up to format ${migrations.length}. Upgrade skillhost.`;
      throw new SkillhostError(500, "database_too_new", message);
    }
    for (const [index, migration] of [...migrations.entries()].slice(applied.length)) {
      await migration(tx);
      await sql`insert into skillhost_migrations (version) values (${index + 1})`.execute(tx);
    }
  });
}
