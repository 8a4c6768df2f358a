import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { sql } from "kysely";
import { databaseUnavailable, diskFull, explainError, isDiskFull } from "../db/explain-error.ts";
import { serverStopping, SkillhostError } from "../errors/skillhost-error.ts";
import { oneAtATime } from "../waiting/one-at-a-time.ts";
import { within } from "../waiting/within.ts";
import { type ActiveRun, activate, CANCELLED, type RunParts, type Stretch } from "./active-run.ts";
import { closeRun } from "./finish.ts";
import { allRuns, notWaiting } from "./run-rows.ts";
import type { RunSettings } from "./settings.ts";

const TICK_MS = 500;
const FULL_MS = 3000;
const READY_MS = 3000;
const LOST = {
  code: "server_lost",
  message: "The server that was running this run stopped or stalled. What it had done is in the thread.",
};
const UNWRITTEN = {
  code: "database_unavailable",
  message: "The run ended because it could not write to the database.",
};
const REVOKED = { code: "key_revoked", message: "The API key that started this run has been revoked." };

/** This process, as one of those that share the database's runs. */
export interface Worker {
  id: string;
  /** `claim` makes the run this worker's in the database. */
  launch(runId: string, claim: () => Promise<Stretch>): Promise<ActiveRun>;
  active(runId: string): Promise<ActiveRun | undefined>;
  /** For work that is no run: it too is refused while the worker is stopping, and gets the grace period. */
  hold<T>(work: () => Promise<T>): Promise<T>;
  /** Rejects while the worker is stopping, or cannot write to the database. */
  checkReady(): Promise<void>;
  /** Refuses new runs, lets the others finish for the grace period, and fails what is left. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

export async function startWorker(parts: RunParts, settings: RunSettings): Promise<Worker> {
  const { db, log } = parts;
  const id = randomUUID();
  const leaseMs = settings.lease_seconds * 1000;
  /** A run is here from before its row says so until after it no longer does. */
  const runs = new Map<string, Promise<ActiveRun | undefined>>();
  /** Those of them whose row has been written. */
  const claimed = new Map<string, ActiveRun>();
  const held = new Set<Promise<unknown>>();
  const faults = new Map<() => Promise<void>, unknown>();
  const giveWay = oneAtATime();
  const closing = new AbortController();
  let draining: Promise<void> | undefined;
  let lastBeat = 0;
  let steadySince = 0;
  let lastReap = 0;
  let lastFull = 0;
  let revokedKeys = 0;

  async function beat(): Promise<void> {
    const seen_at = Date.now();
    if (seen_at - lastBeat < leaseMs / 8) return;
    await db
      .insertInto("workers")
      .values({ id, seen_at })
      .onConflict((conflict) => conflict.column("id").doUpdateSet({ seen_at }))
      .execute();
    // After an outage the other servers have been silent too, and need time to show that they live.
    if (Date.now() - lastBeat > leaseMs / 2) steadySince = Date.now();
    lastBeat = seen_at;
  }

  /**
   * Stops the runs that another server has cancelled or taken and those of revoked keys, and ends those whose end could
   * not be written.
   */
  async function tendOwn(): Promise<void> {
    const own = allRuns(db).where("status", "=", "running").where("worker_id", "=", id);
    const [before, taken] = [new Set(runs.keys()), new Map(claimed)];
    const withKeys = own.clearSelect().leftJoin("api_keys", "api_keys.id", "runs.key_id");
    for (const row of await withKeys.select(["runs.id", "cancel_requested", "revoked_at"]).execute()) {
      taken.delete(row.id);
      if (row.cancel_requested) claimed.get(row.id)?.stop(CANCELLED);
      if (row.revoked_at !== null) claimed.get(row.id)?.stop(new SkillhostError(401, REVOKED.code, REVOKED.message));
      if (before.has(row.id) || runs.has(row.id)) continue;
      const run = await own.where("runs.id", "=", row.id).executeTakeFirst();
      if (run && !runs.has(row.id)) await closeRun(db, run, { status: "failed", error: UNWRITTEN });
    }
    for (const run of taken.values()) run.stop(new SkillhostError(503, LOST.code, LOST.message));
  }

  /** Judges the others by this server's own last heartbeat, when the database was known to work. */
  async function reap(): Promise<void> {
    if (lastBeat === lastReap || lastBeat - steadySince < leaseMs / 4) return;
    lastReap = lastBeat;
    await db
      .deleteFrom("workers")
      .where("seen_at", "<", lastBeat - leaseMs)
      .execute();
    const orphans = allRuns(db)
      .where("status", "=", "running")
      .where("worker_id", "not in", db.selectFrom("workers").select("id"));
    // Two servers may reap together, and the one that loses has nothing to do.
    for (const run of await orphans.execute())
      await closeRun(db, run, { status: "failed", error: LOST }).catch(() => {});
  }

  /** Nobody may later approve what a revoked key asked for. The runs are looked at only when a key has been revoked. */
  async function endWaitingOfRevoked(): Promise<void> {
    const revoked = db.selectFrom("api_keys").where("revoked_at", "is not", null);
    const { count } = await revoked.select(({ fn }) => fn.countAll<number>().as("count")).executeTakeFirstOrThrow();
    if (count === revokedKeys) return;
    const open = await allRuns(db)
      .where("status", "in", ["running", "waiting"])
      .where("key_id", "in", revoked.select("id"))
      .execute();
    // A run that is still going may yet come to wait, and another server may end one first, so the next round looks again.
    if (open.length === 0) revokedKeys = count;
    for (const run of open.filter(({ status }) => status === "waiting"))
      await closeRun(db, run, { status: "failed", error: REVOKED }).catch(() => {});
  }

  async function repeat(job: () => Promise<void>): Promise<void> {
    const tick = Math.min(TICK_MS, leaseMs / 8);
    while (await setTimeout(tick, true, { signal: closing.signal }).catch(() => false)) {
      try {
        await job();
        faults.delete(job);
      } catch (error) {
        if (faults.size === 0) log.error({ err: error }, "the database cannot be written to");
        faults.set(job, error);
      }
    }
  }

  async function track(runId: string, starting: Promise<ActiveRun>): Promise<void> {
    const error = await starting.then(async (run) => {
      claimed.set(runId, run);
      return (await run.done).error;
    }, explainError);
    claimed.delete(runId);
    runs.delete(runId);
    if (error?.code === "disk_full") lastFull = Date.now();
  }

  async function drain(): Promise<void> {
    const all = Promise.all([...runs.values()].map(async (run) => (await run)?.done));
    await within(settings.shutdown_grace_seconds * 1000, Promise.allSettled([all, ...held]));
    const reason = new SkillhostError(503, "server_stopped", "The server was stopped before this run had finished.");
    for (const run of runs.values()) (await run)?.stop(reason);
    await all;
  }

  function refuseIfStopping(): void {
    if (draining) throw serverStopping();
  }

  // A server has to start on a full disk, so that threads can be deleted through it.
  await beat().catch((error: unknown) => {
    if (!isDiskFull(error)) throw error;
    faults.set(beat, error);
  });
  // Each in a loop of its own, so that one which waits for a lock delays no heartbeat and no cancel.
  const supervising = Promise.all([beat, tendOwn, reap, endWaitingOfRevoked].map(repeat));

  return {
    id,
    async launch(runId, claim) {
      refuseIfStopping();
      if (runs.size >= settings.max_running) {
        const message = `The server is at its limit of ${settings.max_running} runs (runs.max_running).`;
        throw new SkillhostError(429, "too_many_runs", message, { retryAfterSeconds: 1 });
      }
      if (runs.has(runId)) throw notWaiting();
      const starting = claim().then((stretch) => activate(parts, stretch, giveWay));
      runs.set(
        runId,
        starting.catch(() => undefined),
      );
      void track(runId, starting);
      const run = await starting;
      await run.opened;
      return run;
    },
    active: async (runId) => runs.get(runId),
    async hold(work) {
      refuseIfStopping();
      const working = work();
      held.add(working);
      return working.finally(() => held.delete(working));
    },
    async checkReady() {
      refuseIfStopping();
      if (faults.size > 0) throw faults.values().next().value;
      // A heartbeat needs no new space, so it can succeed where a run has just failed.
      if (Date.now() - lastFull < FULL_MS) throw diskFull();
      const isLate = Date.now() - lastBeat > leaseMs;
      if (isLate || !(await within(READY_MS, sql`select 1`.execute(db)))) throw databaseUnavailable();
    },
    drain: () => (draining ??= drain()),
    async close() {
      await (draining ??= drain());
      closing.abort();
      await supervising;
      await db
        .deleteFrom("workers")
        .where("id", "=", id)
        .execute()
        .catch(() => {});
    },
  };
}
