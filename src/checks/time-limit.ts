import { createContext, Script } from "node:vm";
import type { Piscina } from "piscina";
import { codeOf } from "../errors/skillhost-error.ts";
import type { SlowCheck } from "./check-worker.ts";

/** Nearly every check is over in this time. The server's thread gives up on one that is not, and a worker starts it anew. */
export const INLINE_MS = 10;
/** The time that a worker gives to one pattern or one value. */
export const CHECK_MS = 500;

const script = new Script("work()");
const context = createContext();
let workers: Promise<Piscina> | undefined;

/**
 * Runs synchronous work that a user's pattern or schema steers, and gives undefined if it takes longer than `ms`.
 * A script's timeout is the one thing that can interrupt a regular expression.
 */
export function withinTime<T>(ms: number, work: () => T): T | undefined {
  context.work = work;
  try {
    return script.runInContext(context, { timeout: ms });
  } catch (error) {
    if (codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT") return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}

/** Runs a function of check-worker.ts on a worker thread. */
export async function inWorker<Name extends keyof SlowCheck>(
  name: Name,
  task: Parameters<SlowCheck[Name]>[0],
): Promise<ReturnType<SlowCheck[Name]>> {
  // Idle threads end by themselves and do not keep the process alive, so there is nothing to close.
  workers ??= import("piscina").then(
    ({ Piscina }) =>
      new Piscina({
        filename: new URL("../../dist/checks/check-worker.js", import.meta.url).href,
        minThreads: 0,
        maxThreads: 2,
        idleTimeout: 30_000,
        recordTiming: false,
        execArgv: [],
        resourceLimits: { maxOldGenerationSizeMb: 512 },
      }),
  );
  return (await workers).run(task, { name });
}
