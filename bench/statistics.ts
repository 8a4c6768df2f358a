// What statistics and the curator cost over many runs and skills. DATABASE_URL names a server for a scratch database.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";
import { Command } from "commander";
import { sql } from "kysely";
import { pino } from "pino";
import { operator } from "../src/access/caller.ts";
import { DAY_MS, dayOf } from "../src/access/period.ts";
import { Progress } from "../src/agent/progress.ts";
import { createCurator } from "../src/evals/curator/curator.ts";
import { sumOf } from "../src/runs/statistics/counts.ts";
import { statisticsOfCatalog, statisticsOfSkill } from "../src/runs/statistics/read.ts";
import { countRun } from "../src/runs/statistics/record.ts";
import { openService } from "../src/service/service.ts";
import { loadSettings } from "../src/service/settings.ts";
import { openStore } from "../src/service/store.ts";
import { writeCatalog } from "./turn/catalog.ts";
import { scratchPostgres } from "./turn/databases.ts";

const [DAYS, TENANTS] = [30, 10];

const options = new Command("tsx bench/statistics.ts")
  .option("--runs <count>", `spread over ${DAYS} days and ${TENANTS} tenants`, Number, 1_000_000)
  .option("--skills <count>", "a few are used much, and most little", Number, 10_000)
  .parse()
  .opts<{ runs: number; skills: number }>();

const cwd = mkdtempSync(join(tmpdir(), "skillhost-bench-"));
const postgres = process.env.DATABASE_URL ? await scratchPostgres(process.env.DATABASE_URL) : undefined;
const env = { PATH: process.env.PATH, SKILLHOST_DATA: join(cwd, "data"), DATABASE_URL: postgres?.url };
const service = await openService(await openStore(await loadSettings({ cwd, env }), pino({ level: "silent" })));
const { db, registry } = service;

/** Writes the rows that the runs would have left, and gives their number. */
async function fill(ids: string[]): Promise<number> {
  const runs = new Map<string, number>();
  for (let run = 0; run < options.runs; run++) {
    const skill = Math.floor((ids.length + 1) ** ((run * Math.SQRT2) % 1)) - 1;
    const key = [run % DAYS, Math.floor(run / DAYS) % TENANTS, skill].join();
    runs.set(key, (runs.get(key) ?? 0) + 1);
  }
  const rows = Array.from(runs, ([key, count]) => {
    const [age = 0, tenant = 0, skill = 0] = key.split(",").map(Number);
    const counts = sumOf([{ runs: count, loads: count, tokens: 5000 * count, duration_ms: 4000 * count }]);
    return {
      day: dayOf(Date.now() - age * DAY_MS),
      tenant: `t${tenant}`,
      skill_id: ids[skill]!,
      version: 1,
      ...counts,
    };
  }).sort((a, b) => a.day.localeCompare(b.day));
  for (let start = 0; start < rows.length; start += 1000) {
    await db
      .insertInto("skill_days")
      .values(rows.slice(start, start + 1000))
      .execute();
  }
  if (postgres) await sql`analyze`.execute(db);
  return rows.length;
}

async function measure(work: () => Promise<unknown>, times = 1): Promise<Record<string, number>> {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  const [start, cpu] = [performance.now(), process.cpuUsage()];
  delay.enable();
  for (let time = 0; time < times; time++) await work();
  const [ms, { user, system }] = [performance.now() - start, process.cpuUsage(cpu)];
  await setTimeout(2);
  delay.disable();
  const each = { ms: +(ms / times).toFixed(2), "CPU ms": +((user + system) / 1000 / times).toFixed(2) };
  return times > 1 ? each : { ...each, "longest stall ms": Math.round(delay.max / 1e6) };
}

try {
  writeCatalog(join(cwd, "skills"), options.skills);
  await registry.seed({ sources: [join(cwd, "skills")] });
  const snapshot = await registry.snapshot({ owner: operator });
  // The index is built in the background after a seed, and would be timed too.
  await snapshot.search("wait", 1);
  const skills = [...snapshot.entries()];
  const rows = await fill(skills.map(({ id }) => id));
  const busiest = skills[0]!;
  const progress = new Progress();
  progress.uses.of(busiest).loaded = true;
  const curate = createCurator(service);
  const admin = { ...operator, role: "admin", tenant: "t1" } as const;

  console.log(`${options.runs} runs of ${skills.length} skills are ${rows} rows.`);
  console.table({
    "counting a run": await measure(() => countRun(db, { tenant: "t1", finishedAt: Date.now(), progress }), 1000),
    "the busiest skill": await measure(() => statisticsOfSkill(service, operator, busiest.name, {})),
    "all skills, one tenant": await measure(() => statisticsOfCatalog(db, admin, { limit: 100 })),
    "all skills, all tenants": await measure(() => statisticsOfCatalog(db, operator, { limit: 100 })),
    "curator, first": await measure(() => curate(operator, { days: DAYS, limit: 100 })),
    "curator, again": await measure(() => curate(operator, { days: DAYS, limit: 100 })),
  });
} finally {
  await service.close();
  await postgres?.drop();
  rmSync(cwd, { recursive: true, force: true });
}
