import { type RawBuilder, sql } from "kysely";

/** For `doUpdateSet`: adds the new row's counts to those of the row that is there. */
export function addingCounts(table: string, counts: readonly string[]): Record<string, RawBuilder<number>> {
  return Object.fromEntries(counts.map((name) => [name, sql`${sql.id(table, name)} + ${sql.id("excluded", name)}`]));
}
