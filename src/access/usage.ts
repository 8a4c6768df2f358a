import { addingCounts } from "../db/adding-counts.ts";
import type { Database } from "../db/database.ts";
import { prepared } from "../db/prepared.ts";
import type { AccessTables } from "../db/tables/access.ts";
import type { Caller } from "./caller.ts";
import { dayOf, type Period } from "./period.ts";

const COUNTS = ["runs", "input_tokens", "output_tokens", "cached_tokens"] as const;

export type UsageCounts = Record<(typeof COUNTS)[number], number>;

interface UsageQuery extends Period {
  /** Undefined for every tenant. */
  tenant: string | undefined;
  keyId?: string | undefined;
  user?: string | undefined;
}

export type UsageRow = { tenant: string; key_id: string; user: string } & UsageCounts;

const addUsage = prepared((db, row: AccessTables["daily_usage"]) =>
  db
    .insertInto("daily_usage")
    .values(row)
    .onConflict((conflict) =>
      conflict.columns(["tenant", "day", "key_id", "user_id"]).doUpdateSet(addingCounts("daily_usage", COUNTS)),
    ),
);

export async function recordUsage(
  db: Database,
  { tenant, user, keyId }: Pick<Caller, "tenant" | "user" | "keyId">,
  { runs, input_tokens, output_tokens, cached_tokens }: UsageCounts,
): Promise<void> {
  const counts = { runs, input_tokens, output_tokens, cached_tokens };
  await addUsage(db, { tenant, day: dayOf(Date.now()), key_id: keyId, user_id: user, ...counts });
}

/** One row for each key and user. */
export function readUsage(db: Database, { tenant, keyId, user, from, to }: UsageQuery): Promise<UsageRow[]> {
  let query = db.selectFrom("daily_usage").where("day", ">=", from).where("day", "<=", to);
  if (tenant !== undefined) query = query.where("tenant", "=", tenant);
  if (keyId !== undefined) query = query.where("key_id", "=", keyId);
  if (user !== undefined) query = query.where("user_id", "=", user);
  return query
    .select(["tenant", "key_id", "user_id as user"])
    .select(({ fn }) => COUNTS.map((name) => fn.sum<number>(name).as(name)))
    .groupBy(["tenant", "key_id", "user_id"])
    .orderBy("tenant")
    .orderBy("key_id")
    .orderBy("user_id")
    .execute();
}
