import { setFlagsFromString } from "node:v8";
import type { Settings } from "./settings.ts";

/** For a process that does nothing but serve. Call it before LangChain is imported. */
export function tuneProcess({ config }: Settings): void {
  // On a machine with much memory V8 lets the heap grow to four times what is alive before it collects.
  setFlagsFromString("--heap-growing-percent=60");
  // The main thread would wait for helpers that the sandboxes keep from a core.
  setFlagsFromString("--no-parallel-scavenge");
  if (config.extensions.length === 0)
    Reflect.set(globalThis, Symbol.for("ls:tracing_async_local_storage"), untilAwait());
}

/**
 * Stands in for LangChain's AsyncLocalStorage, which before Node 24 slows every promise in the process. Our middleware
 * is handed its context, and deepagents' `task` reads the storage before its first await. An extension may need more.
 */
function untilAwait(): object {
  let current: unknown;
  return {
    getStore: () => current,
    run<T>(store: unknown, work: () => T): T {
      const outer = current;
      current = store;
      try {
        return work();
      } finally {
        current = outer;
      }
    },
  };
}
