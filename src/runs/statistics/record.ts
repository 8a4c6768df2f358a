import { dayOf } from "../../access/period.ts";
import type { Progress } from "../../agent/progress.ts";
import type { SkillUse, SkillUses } from "../../agent/skill-uses.ts";
import { addingCounts } from "../../db/adding-counts.ts";
import type { Database } from "../../db/database.ts";
import { prepared } from "../../db/prepared.ts";
import type { StatisticsTables } from "../../db/tables/statistics.ts";
import type { Counts } from "../../events/statistics.ts";
import { byText } from "../../text/order.ts";
import { COUNTS, sumOf } from "./counts.ts";

interface EndedRun {
  tenant: string;
  finishedAt: number;
  progress: Progress;
}

export function countRun(db: Database, run: EndedRun): Promise<void> {
  return addCounts(db, { ...run, uses: run.progress.uses }, (use) => ({
    ...countsOfUse(use),
    runs: 1,
    check_failures: Number(run.progress.faulted.has(use.name)),
    tokens: run.progress.usage.total_tokens,
    duration_ms: run.progress.workedMs,
  }));
}

/** For use through MCP or /v1/exec. Work that is done must be answered, even if it cannot be counted. */
export function countWithoutRun(db: Database, tenant: string, uses: SkillUses): Promise<void> {
  return addCounts(db, { tenant, finishedAt: Date.now(), uses }, countsOfUse).catch(() => {});
}

function countsOfUse({ loaded, scripts, scriptFailures }: SkillUse): Partial<Counts> {
  return { loads: Number(loaded), script_runs: scripts, script_failures: scriptFailures };
}

const addToDay = prepared((db, row: StatisticsTables["skill_days"]) =>
  db
    .insertInto("skill_days")
    .values(row)
    .onConflict((conflict) =>
      conflict.columns(["skill_id", "day", "tenant", "version"]).doUpdateSet(addingCounts("skill_days", COUNTS)),
    ),
);

/** Adds to the day's row of each skill that the run used. */
export async function addCounts(
  db: Database,
  { tenant, finishedAt, uses }: Omit<EndedRun, "progress"> & { uses: SkillUses },
  countsOf: (use: SkillUse) => Partial<Counts>,
): Promise<void> {
  const day = dayOf(finishedAt);
  const rows = uses.all
    .map((use) => ({ day, tenant, skill_id: use.id, version: Number(use.version), ...sumOf([countsOf(use)]) }))
    // Two runs that locked the same rows in opposite orders would deadlock.
    .sort((a, b) => byText(a.skill_id, b.skill_id));
  for (const row of rows) await addToDay(db, row);
}
