import type { Caller } from "../access/caller.ts";
import { admitRun } from "../access/limits.ts";
import { isRevoked } from "../access/revocations.ts";
import type { Entry } from "../agent/entry.ts";
import { SkillhostError } from "../errors/skillhost-error.ts";
import type { Decision, ToolCall } from "../events/run-result.ts";
import type { Stretch } from "./active-run.ts";
import { currentResult } from "./finish.ts";
import { notWaiting, type Run } from "./run-rows.ts";
import type { StartParts, StoredOptions } from "./start-run.ts";
import { touchThread } from "./thread-rows.ts";

/** Takes a waiting run, with the snapshot that it began with. */
export async function claimWaitingRun(
  parts: StartParts,
  caller: Caller,
  run: Run,
  decisions: Decision[],
  worker_id: string,
): Promise<Stretch> {
  const { db, registry, agents } = parts;
  if (run.status !== "waiting" || (await isRevoked(db, run.key_id))) throw notWaiting();
  const first = decide((await currentResult(db, run)).approvals ?? [], decisions);
  const agent = await agents.load(agents.find(run.agent));
  const options: StoredOptions = JSON.parse(run.options);
  const catalog = await registry.snapshot({ owner: caller, threadId: run.thread_id, revision: options.revision });
  const snapshot = catalog.with(options.pinned);
  return db.transaction().execute(async (tx) => {
    const { maxTokens } = await admitRun(caller, tx);
    const thread = await touchThread(tx, caller, { id: run.thread_id, name: run.thread_name, title: "" });
    const row = await tx
      .updateTable("runs")
      .set({ status: "running", worker_id, cancel_requested: 0, finished_at: null })
      .where("id", "=", run.id)
      .where("status", "=", "waiting")
      // Had it gone on and stopped again meanwhile, these decisions would be for other calls.
      .where("result_seq", "=", run.result_seq)
      .returningAll()
      .executeTakeFirstOrThrow(notWaiting);
    return { run: { ...run, ...row }, agent, snapshot, options, maxTokens, historyFrom: thread.history_from, first };
  });
}

function decide(approvals: ToolCall[], decisions: Decision[]): Entry[] {
  const invalid = (problem: string): SkillhostError =>
    new SkillhostError(
      400,
      "invalid_decision",
      `${problem} The calls that wait are: ${approvals.map(({ call_id }) => call_id).join(", ")}.`,
    );
  for (const { call_id, type, arguments: args } of decisions) {
    if (call_id !== undefined && !approvals.some((call) => call.call_id === call_id))
      throw invalid(`No call ${call_id} is waiting.`);
    if ((type === "edit") !== (args !== undefined))
      throw invalid("An edit needs arguments, and only an edit takes them.");
    if (type === "edit" && call_id === undefined && approvals.length > 1) throw invalid("An edit needs a call_id.");
  }
  return approvals.map(({ call_id }) => {
    const decision =
      decisions.find((one) => one.call_id === call_id) ?? decisions.find((one) => one.call_id === undefined);
    if (!decision) throw invalid(`The call ${call_id} has no decision.`);
    return { type: "approval.decided", call_id, decision };
  });
}
