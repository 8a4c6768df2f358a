import { setImmediate } from "node:timers/promises";
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { Usage } from "../events/run-result.ts";
import { noUsage } from "../events/usage.ts";
import { type Assertion, describeAssertion } from "./assertion.ts";
import { checkExactly } from "./exact.ts";
import { judge } from "./judge.ts";
import type { Outcome, Verdict } from "./outcome.ts";

export interface CheckResult extends Verdict {
  /** The assertion, as one line. */
  check: string;
}

export interface Evaluation {
  /** In the order of the assertions. */
  results: CheckResult[];
  /** What the judge spent. */
  usage: Usage;
}

/** `model` is called only if some assertion is in words. Its errors are thrown, since they say nothing of the answer. */
export async function evaluate(
  assertions: Assertion[],
  outcome: Outcome,
  { model, signal }: { model: BaseChatModel; signal?: AbortSignal },
): Promise<Evaluation> {
  const usage = noUsage();
  const claims = assertions.filter((claim) => typeof claim === "string");
  const judged = claims.length > 0 ? await judge(claims, outcome, model, usage, signal) : [];

  const results: CheckResult[] = [];
  for (const claim of assertions) {
    // Each pattern may use all of its time, so other requests get a turn in between.
    await setImmediate(undefined, { signal });
    const verdict = typeof claim === "string" ? judged.shift()! : await checkExactly(claim, outcome);
    results.push({ check: describeAssertion(claim), ...verdict });
  }
  return { results, usage };
}
