import { type Kysely, PostgresIntrospector } from "kysely";

export function isPostgres<Tables>(db: Kysely<Tables>): boolean {
  return db.introspection instanceof PostgresIntrospector;
}
