import { sql } from "kysely";
import { recordUsage } from "../access/usage.ts";
import { Progress } from "../agent/progress.ts";
import type { Database } from "../db/database.ts";
import { prepared } from "../db/prepared.ts";
import type { RunResult, RunStatus } from "../events/run-result.ts";
import { allRuns, type Run } from "./run-rows.ts";
import { countRun } from "./statistics/record.ts";
import { readResult, readRun, writeRow } from "./stored-log.ts";

/** A server that died may have streamed text that it never stored, and those ids must not be used again. */
const UNSTORED_IDS = 1_000_000;

export function resultOf(run: Run, progress: Progress, status: RunStatus): RunResult {
  return { run_id: run.id, thread_id: run.thread_name, status, ...progress.summary() };
}

export async function currentResult(db: Database, run: Run): Promise<RunResult> {
  return (await storedResult(db, run)) ?? resultOf(run, new Progress((await readRun(db, run.id)).entries), run.status);
}

/** The result that another server gave the run, having taken this one for dead. */
export async function endedElsewhere(db: Database, { id }: Run): Promise<RunResult | undefined> {
  const row = allRuns(db).where("runs.id", "=", id).executeTakeFirstOrThrow();
  return row.then((run) => storedResult(db, run)).catch(() => undefined);
}

async function storedResult(db: Database, { id, status, result_seq }: Run): Promise<RunResult | undefined> {
  return status === "running" || result_seq === null ? undefined : readResult(db, id, result_seq);
}

type Stop = Pick<Run, "status" | "result_seq" | "input_tokens" | "output_tokens" | "cached_tokens" | "finished_at">;

const stopRun = prepared((db, values: Stop & Pick<Run, "id" | "worker_id"> & { was: RunStatus; wasAt: number }) => {
  const { id, worker_id, was, wasAt, ...stop } = values;
  return db
    .updateTable("runs")
    .set(stop)
    .where((eb) => eb.and({ id, worker_id, status: was }))
    .where(sql<number>`coalesce(result_seq, 0)`, "=", wasAt)
    .returning("id");
});

/** Call it in the transaction that logs `run.finished` in the row `seq`. It throws if the run is no longer as `run` shows it. */
export async function storeResult(
  tx: Database,
  run: Run,
  { status, usage, seq }: Pick<RunResult, "status" | "usage"> & { seq: number },
  progress: Progress,
): Promise<void> {
  const finishedAt = Date.now();
  const { input_tokens, output_tokens, cached_tokens } = usage;
  const stop = { status, result_seq: seq, input_tokens, output_tokens, cached_tokens, finished_at: finishedAt };
  const [stopped] = await stopRun(tx, {
    ...stop,
    id: run.id,
    worker_id: run.worker_id,
    was: run.status,
    wasAt: run.result_seq ?? 0,
  });
  if (!stopped) throw new Error("The run was ended elsewhere.");
  await recordUsage(
    tx,
    { tenant: run.tenant, user: run.user_id, keyId: run.key_id },
    {
      runs: run.result_seq === null ? 1 : 0,
      input_tokens: input_tokens - run.input_tokens,
      output_tokens: output_tokens - run.output_tokens,
      cached_tokens: cached_tokens - run.cached_tokens,
    },
  );
  if (status !== "waiting") await countRun(tx, { tenant: run.tenant, finishedAt, progress });
}

/** Ends a run that no process is running: one that waits, or one whose server is gone. */
export async function closeRun(db: Database, run: Run, ending: Pick<RunResult, "status" | "error">): Promise<void> {
  const { entries, tail } = await readRun(db, run.id);
  const progress = new Progress(entries);
  const result = { ...resultOf(run, progress, ending.status), ...ending };
  const next = { seq: tail.seq + 1, lastId: tail.lastId + (run.status === "running" ? UNSTORED_IDS : 1) };
  await db.transaction().execute(async (tx) => {
    await storeResult(tx, run, { ...result, seq: next.seq }, progress);
    await writeRow(tx, run.id, next, [], [{ type: "run.finished", ...result }]);
  });
}
