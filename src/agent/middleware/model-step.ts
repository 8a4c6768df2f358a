import { randomUUID } from "node:crypto";
import { AIMessage } from "@langchain/core/messages";
import { type AgentMiddleware, createMiddleware, type ModelRequest } from "langchain";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import type { ToolCall } from "../../events/run-result.ts";
import { usageOf } from "../../events/usage.ts";
import { authorize } from "../authorize.ts";
import { nextCalls } from "../call-order.ts";
import type { Entry } from "../entry.ts";
import { measureModel } from "../measure-model.ts";
import { resultEntries, toLangChainCall } from "../messages.ts";
import { reviewAnswer } from "../review.ts";
import { type Scope, scopeOf } from "../scope.ts";

const MOST_REPEATS = 8;

/**
 * Decides the graph's next step from the log. Calls that are logged but unanswered are made without asking the model
 * again, which is how they keep their order, and how a run goes on after an approval, in any process and in subagents too.
 */
export function modelStepMiddleware(): AgentMiddleware {
  return createMiddleware({
    name: "ModelStepMiddleware",
    async wrapModelCall(request, handler) {
      const scope = scopeOf(request.runtime);
      const { turn, conversation } = scope;
      const modelSettings = { sampling: turn.options.sampling, onDelta: scope.subagent ? undefined : turn.stream };
      while (!scope.waiting) {
        turn.signal.throwIfAborted();
        if (conversation.pending.size > 0) return askFor(nextCalls(scope));
        checkLimits(scope);
        const reply = await measureModel(scope, async () => handler({ ...request, modelSettings }), usageOf);
        await scope.record(replyEntries(scope, reply));
        const isFinal = !reply.tool_calls?.length && !reply.invalid_tool_calls?.length;
        if (isFinal && (scope.subagent || (await reviewAnswer(scope, request.model)))) return new AIMessage(reply.text);
      }
      await requestLaterApprovals(scope, request.tools);
      return new AIMessage("");
    },
  });
}

/** LangChain ends the loop at a name that starts with "extract-". The tool step finds each call by its id. */
function askFor(calls: ToolCall[]): AIMessage {
  const tool_calls = calls.map((call) => toLangChainCall({ ...call, name: call.name.replace(/^extract-/, "_$&") }));
  return new AIMessage({ content: "", tool_calls });
}

/** The calls after one that waits have not started. Those that will need approval too are asked for in the same stop. */
async function requestLaterApprovals(scope: Scope, builtIn: ModelRequest["tools"]): Promise<void> {
  const { approvals, decisions } = scope.turn.progress;
  for (const call of scope.conversation.pending.values()) {
    if (approvals.has(call.call_id) || decisions.has(call.call_id)) continue;
    const { type } = await authorize(
      scope,
      call,
      builtIn.find(({ name }) => name === call.name),
    );
    if (type === "approval") await scope.record([{ type: "approval.requested", ...call }]);
  }
}

function checkLimits({ turn: { progress, maxTokens }, parts }: Scope): void {
  const { max_steps } = parts.config.turn;
  if (progress.steps >= max_steps) {
    throw new SkillhostError(
      422,
      "too_many_steps",
      `The run reached its limit of ${max_steps} steps (turn.max_steps).`,
    );
  }
  if (progress.repeats >= MOST_REPEATS) {
    const message = `The model made the same call ${MOST_REPEATS} times in a row, to no effect. Try again, or use a stronger model.`;
    throw new SkillhostError(422, "model_stuck", message);
  }
  if (maxTokens !== undefined && progress.usage.total_tokens >= maxTokens) {
    throw new SkillhostError(
      429,
      "too_many_tokens",
      `The run reached the ${maxTokens} tokens that its key may spend on it.`,
    );
  }
}

function replyEntries({ conversation, turn, parts }: Scope, reply: AIMessage): Entry[] {
  const taken = new Set<string>();
  // Some models leave ids out, or number them from zero in every reply.
  function toCall(id: string | undefined, name: string | undefined, args: ToolCall["arguments"]): ToolCall {
    const isFree = id && !taken.has(id) && !conversation.callIds.has(id) && !turn.progress.calls.has(id);
    const call_id = isFree ? id : `call_${randomUUID().replaceAll("-", "")}`;
    taken.add(call_id);
    return { call_id, name: name || "unnamed", arguments: args };
  }
  const valid = (reply.tool_calls ?? []).map(({ id, name, args }) => toCall(id, name, args));
  const malformed = (reply.invalid_tool_calls ?? []).map(({ id, name, error }) => ({
    call: toCall(id, name, {}),
    error,
  }));
  const calls = [...valid, ...malformed.map(({ call }) => call)];
  const { max_calls } = parts.config.turn;
  const tooMany = `Not run: one reply may make ${max_calls} calls. Make it again if you still need it.`;
  const provider = Object.keys(reply.additional_kwargs).length > 0 ? reply.additional_kwargs : undefined;
  const truncated = reply.response_metadata.finish_reason === "length" || undefined;
  return [
    { type: "thread.usage", usage: usageOf(reply), step: true },
    { type: "thread.assistant", text: reply.text, calls, provider, truncated },
    ...calls.map((call): Entry => ({ type: "tool.called", ...call })),
    ...valid.slice(max_calls).flatMap((call) => resultEntries(call, tooMany, true)),
    ...malformed.flatMap(({ call, error = "The arguments are not JSON." }) => resultEntries(call, error, true)),
  ];
}
