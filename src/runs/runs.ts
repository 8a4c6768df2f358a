import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { Caller, Owner } from "../access/caller.ts";
import { notFound, SkillhostError } from "../errors/skillhost-error.ts";
import type { NumberedEvent } from "../events/run-event.ts";
import type { Decision, RunResult, RunStatus } from "../events/run-result.ts";
import { type ActiveRun, CANCELLED } from "./active-run.ts";
import { type ChatRequest, digestOf } from "./chat-request.ts";
import { closeRun, currentResult } from "./finish.ts";
import { follow } from "./follow.ts";
import { claimWaitingRun } from "./resume-run.ts";
import { allRuns, getRun, isOpen, type Run, runsOf } from "./run-rows.ts";
import type { RunSettings } from "./settings.ts";
import { claimNewRun, type StartParts } from "./start-run.ts";
import type { Worker } from "./worker.ts";

const CANCEL_WAIT_MS = 10_000;
const POLL_MS = 100;

/** A run that goes on by itself, whether or not anyone listens. */
export interface RunHandle {
  id: string;
  /** An earlier request with the same idempotency key started it. */
  isRepeat?: boolean;
  /** In batches, until the run stops. By default from where this request set it going. */
  events(signal: AbortSignal, after?: number): AsyncIterable<NumberedEvent[]>;
  /** Once the run has stopped; as it stands, if `signal` ends the wait for a run on another server. */
  result(signal?: AbortSignal): Promise<RunResult>;
}

export type ListedRun = Omit<RunResult, "text" | "files" | "error"> &
  Partial<Pick<RunResult, "text" | "files">> & {
    error?: { code: string; message?: string };
    user: string;
    created_at: number;
  };

export interface Runs {
  start(caller: Caller, request: ChatRequest): Promise<RunHandle>;
  decide(caller: Caller, id: string, decisions: Decision[]): Promise<RunHandle>;
  attach(owner: Owner, id: string): Promise<RunHandle>;
  get(owner: Owner, id: string): Promise<RunResult>;
  /** Newest first. An admin who names no user gets the whole tenant's, with their content only where it is to be reviewed. */
  list(caller: Caller, query: { status: RunStatus; limit: number; after?: string }): Promise<ListedRun[]>;
  cancel(owner: Owner, id: string): Promise<RunResult>;
}

export function createRuns(parts: StartParts & { worker: Worker; settings: RunSettings }): Runs {
  const { db, worker, settings } = parts;
  const get: Runs["get"] = async (owner, id) => currentResult(db, await getRun(db, owner, id));

  function local(id: string, { log, done }: ActiveRun): RunHandle {
    return {
      id,
      events: (signal, after = log.startId) =>
        after < log.startId ? follow(db, worker, id, after, signal) : log.follow(after, signal),
      result: () => done,
    };
  }

  function stored(owner: Owner, id: string): RunHandle {
    return {
      id,
      events: (signal, after = 0) => follow(db, worker, id, after, signal),
      async result(signal) {
        let run = await getRun(db, owner, id);
        for (; run.status === "running" && !signal?.aborted; run = await getRun(db, owner, id))
          await setTimeout(POLL_MS);
        return currentResult(db, run);
      },
    };
  }

  async function repeated(caller: Caller, request: ChatRequest): Promise<RunHandle | undefined> {
    if (request.idempotencyKey === undefined) return undefined;
    const run = await runsOf(db, caller).where("idempotency_key", "=", request.idempotencyKey).executeTakeFirst();
    if (!run || run.request_digest === digestOf(request)) return run && { ...stored(caller, run.id), isRepeat: true };
    throw new SkillhostError(
      422,
      "idempotency_key_reused",
      "This Idempotency-Key was already used for a different request.",
    );
  }

  async function askToStop(run: Run): Promise<void> {
    // If a decision takes the run first, it is running, and the next round stops it.
    if (run.status === "waiting") return closeRun(db, run, { status: "cancelled" }).catch(() => {});
    const active = await worker.active(run.id);
    active?.stop(CANCELLED);
    if (active) await active.done;
    else await db.updateTable("runs").set({ cancel_requested: 1 }).where("id", "=", run.id).execute();
  }

  return {
    get,

    async start(caller, request) {
      if (Buffer.byteLength(request.message) > settings.max_message_mb * 2 ** 20) {
        const message = `The message is over runs.max_message_mb (${settings.max_message_mb}). Send long text as a file.`;
        throw new SkillhostError(413, "message_too_large", message);
      }
      const id = randomUUID();
      const claim = (): ReturnType<typeof claimNewRun> =>
        claimNewRun(parts, caller, request, { id, worker_id: worker.id });
      try {
        return (await repeated(caller, request)) ?? local(id, await worker.launch(id, claim));
      } catch (error) {
        const winner = await repeated(caller, request);
        if (winner) return winner;
        // A run whose end cannot be written keeps its thread, and then the cause is the better answer.
        if (error instanceof SkillhostError && error.code === "thread_busy") await worker.checkReady();
        throw error;
      }
    },

    async decide(caller, id, decisions) {
      const run = await getRun(db, caller, id);
      return local(id, await worker.launch(id, () => claimWaitingRun(parts, caller, run, decisions, worker.id)));
    },

    attach: async (owner, id) => stored(owner, (await getRun(db, owner, id)).id),

    async list(caller, { status, limit, after }) {
      const visible =
        caller.role === "chat" || caller.user
          ? runsOf(db, caller)
          : allRuns(db).where("runs.tenant", "=", caller.tenant);
      const last =
        after === undefined
          ? undefined
          : await visible
              .where("runs.id", "=", after)
              .executeTakeFirstOrThrow(() => notFound(`The run ${JSON.stringify(after)}`));
      const older =
        last &&
        visible.where((eb) => eb(eb.refTuple("runs.created_at", "runs.id"), "<", eb.tuple(last.created_at, last.id)));
      const runs = await (older ?? visible)
        .where("status", "=", status)
        .where("reviewed", "=", 0)
        .orderBy("runs.created_at", "desc")
        .orderBy("runs.id", "desc")
        .limit(limit)
        .execute();
      return Promise.all(
        runs.map(async (run) => {
          const result = await currentResult(db, run);
          const isShown = run.user_id === caller.user || status === "waiting" || status === "needs_review";
          return { ...(isShown ? result : withoutContent(result)), user: run.user_id, created_at: run.created_at };
        }),
      );
    },

    async cancel(owner, id) {
      const deadline = Date.now() + CANCEL_WAIT_MS;
      let run = await getRun(db, owner, id);
      while (isOpen(run) && Date.now() < deadline) {
        await askToStop(run);
        run = await getRun(db, owner, id);
        if (isOpen(run)) await setTimeout(POLL_MS);
      }
      return currentResult(db, run);
    },
  };
}

/** The names of files and an error's message can quote a conversation too. */
function withoutContent(result: RunResult): Omit<ListedRun, "user" | "created_at"> {
  const { run_id, thread_id, status, skills, usage, error } = result;
  return { run_id, thread_id, status, skills, usage, error: error && { code: error.code } };
}
