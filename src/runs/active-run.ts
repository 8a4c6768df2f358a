import type { Logger } from "pino";
import type { Entry } from "../agent/entry.ts";
import { Progress } from "../agent/progress.ts";
import type { Agent, Opening, TurnOptions } from "../agent/turn.ts";
import { answerJson } from "../checks/answer-json.ts";
import type { Database } from "../db/database.ts";
import { explainError } from "../db/explain-error.ts";
import type { RunResult } from "../events/run-result.ts";
import type { Snapshot } from "../registry/snapshot.ts";
import type { Sandboxes, ThreadSandbox } from "../sandbox/thread-sandbox.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import { span } from "../telemetry/span.ts";
import { type Branch, copyFiles } from "./branch.ts";
import { endedElsewhere, resultOf, storeResult } from "./finish.ts";
import { LiveLog } from "./live-log.ts";
import type { Run } from "./run-rows.ts";
import { readRun, readThread } from "./stored-log.ts";

export const CANCELLED = new Error("The run was cancelled.");

export interface RunParts {
  db: Database;
  sandboxes: Sandboxes;
  log: Logger;
  metrics: Metrics;
}

/** One stretch of a run: from its start, or from an approval. */
export interface Stretch {
  run: Run;
  agent: Agent;
  snapshot: Snapshot;
  options: TurnOptions;
  maxTokens?: number;
  historyFrom: number;
  /** The message or the decisions that set it going. */
  first: Entry[];
  opening?: Opening;
  branch?: Branch;
}

export interface ActiveRun {
  log: LiveLog;
  /** Resolves once all that the request brought is stored. Rejects if not even its message could be. */
  opened: Promise<void>;
  /** Never rejects. */
  done: Promise<RunResult>;
  stop(reason: Error): void;
}

/** `giveWay` is awaited before each step of the graph: many steps in a row would hold back the tokens of other runs. */
export async function activate(parts: RunParts, stretch: Stretch, giveWay: () => Promise<void>): Promise<ActiveRun> {
  const { db } = parts;
  const { run, opening } = stretch;
  const before = opening ? { entries: [], tail: { seq: 0, lastId: 0 } } : await readRun(db, run.id);
  const progress = new Progress(before.entries);
  const began = performance.now();
  const stop = new AbortController();
  const log = new LiveLog(db, run.id, before.tail, (error) => stop.abort(error));
  const sandbox = parts.sandboxes.open({ id: run.thread_id, tenant: run.tenant, user: run.user_id });
  let markOpened = (): void => {};
  for (const entry of stretch.first) progress.apply(entry);
  const stored = opening ? log.adopt(stretch.first) : log.append(stretch.first);
  const opened = Promise.all([stored, new Promise<void>((resolve) => (markOpened = resolve))]).then(() => {});

  async function record(entries: Entry[]): Promise<void> {
    for (const entry of entries) progress.apply(entry);
    await log.append(entries);
    await giveWay();
  }

  async function work(): Promise<void> {
    await stored;
    await giveWay();
    const isFirst = opening && run.position === 1;
    const turn = stretch.agent({
      runId: run.id,
      threadId: run.thread_id,
      owner: { tenant: run.tenant, user: run.user_id },
      options: stretch.options,
      maxTokens: stretch.maxTokens,
      snapshot: stretch.snapshot,
      history: isFirst ? stretch.first : await readThread(db, run.thread_id, stretch.historyFrom),
      signal: stop.signal,
      stream: log.stream,
      sandbox,
      progress,
      record,
      async compacted() {
        await db.updateTable("threads").set({ history_from: run.position }).where("id", "=", run.thread_id).execute();
      },
    });
    if (stretch.branch) await copyFiles(db, stretch.branch, run, sandbox);
    if (opening) await turn.open(opening);
    markOpened();
    await turn.run();
  }

  function failure(error: unknown): Partial<RunResult> {
    if (error === CANCELLED) return { status: "cancelled" };
    const { code, message } = explainError(error);
    if (code === "internal_error") parts.log.error({ err: error, run_id: run.id, tenant: run.tenant }, "run failed");
    return { status: "failed", error: { code, message } };
  }

  async function finish(ending: Partial<RunResult>): Promise<RunResult> {
    const last: Entry[] = log.unsaid ? [{ type: "thread.assistant", text: log.unsaid, calls: [] }] : [];
    const ms = progress.workedMs + Math.ceil(performance.now() - began);
    last.push({ type: "thread.tally", ms, uses: progress.uses.all });
    for (const entry of last) progress.apply(entry);
    let result = { ...resultOf(run, progress, "completed"), ...ending, ...(await leave(sandbox, progress)) };
    try {
      await log.seal([...last, { type: "run.finished", ...result }], (tx, seq) =>
        storeResult(tx, run, { ...result, seq }, progress),
      );
      log.end();
    } catch (error) {
      // If the row still says running, the worker ends it once the database answers.
      result = (await endedElsewhere(db, run)) ?? { ...resultOf(run, progress, "failed"), ...failure(error) };
      log.end({ type: "run.finished", ...result });
    }
    markOpened();
    return result;
  }

  const done = span(
    "run",
    { "run.id": run.id, "thread.id": run.thread_id, "tenant.id": run.tenant },
    async (active) => {
      const stopTimer = parts.metrics.runStarted();
      const ending = await work()
        .then(() => success(progress, stretch.options))
        .catch((error: unknown) => failure(stop.signal.aborted ? stop.signal.reason : error));
      const result = await finish(ending);
      const { status, usage, error } = result;
      stopTimer(status);
      active.setAttributes({ "run.status": status, "gen_ai.usage.total_tokens": usage.total_tokens });
      parts.log.info(
        { run_id: run.id, tenant: run.tenant, status, code: error?.code, tokens: usage.total_tokens },
        "run",
      );
      return result;
    },
  );
  return { log, opened, done, stop: (reason) => stop.abort(reason) };
}

function success({ approvals, findings, text }: Progress, { responseSchema }: TurnOptions): Partial<RunResult> {
  if (approvals.size > 0) return { status: "waiting", approvals: [...approvals.values()] };
  const output = responseSchema && { output: answerJson(text) };
  return findings.length > 0 ? { status: "needs_review", findings, ...output } : { ...output };
}

/** A sandbox that fails here must not keep the run from ending. */
async function leave(sandbox: ThreadSandbox, progress: Progress): Promise<Partial<RunResult>> {
  const files = await progress.remainingFiles(sandbox).catch(() => undefined);
  await sandbox.release().catch(() => {});
  return files ? { files } : {};
}
