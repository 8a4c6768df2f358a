import { type AgentMiddleware, createMiddleware } from "langchain";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { causeOf } from "../cause.ts";
import { compact, isNearlyFull } from "../compaction.ts";
import { toLangChain } from "../messages.ts";
import { scopeOf } from "../scope.ts";

/** Gives the model its thread's messages, compacted when they near its context or pass it. */
export function historyMiddleware(): AgentMiddleware {
  return createMiddleware({
    name: "HistoryMiddleware",
    async wrapModelCall(request, handler) {
      const scope = scopeOf(request.runtime);
      const { conversation } = scope;
      if (isNearlyFull(scope, request.model)) await compact(scope, request.model, false);
      for (let compactions = 0; ; compactions++) {
        try {
          return await handler({ ...request, messages: toLangChain(conversation) });
        } catch (error) {
          const cause = causeOf(error);
          const overflowed = cause instanceof SkillhostError && cause.code === "model_context_overflow";
          if (!overflowed || compactions === 2) throw error;
          const inPart = compactions === 0 && (await compact(scope, request.model, false));
          if (!inPart && !(await compact(scope, request.model, true))) throw error;
        }
      }
    },
  });
}
