import { randomUUID } from "node:crypto";
import { createSandboxes } from "../sandbox/sandboxes.ts";
import type { Sandboxes, ThreadSandbox } from "../sandbox/thread-sandbox.ts";
import type { Store } from "../service/store.ts";
import { createLogger } from "../telemetry/logger.ts";

/** Lends `work` the sandbox of a new thread, and removes it afterwards. */
export async function inThrowawayThread<T>(
  { settings: { dataDir, config, env }, db }: Store,
  tenant: string,
  work: (sandbox: ThreadSandbox, sandboxes: Sandboxes) => Promise<T>,
): Promise<T> {
  // A person reads this beside the command's own errors, so the log's lines become plain notes.
  const log = createLogger(env, { write: (line) => console.error(`note: ${JSON.parse(line).msg}`) });
  const sandboxes = await createSandboxes({ db, dataDir, config: config.sandbox, env, log });
  const thread = { id: randomUUID(), tenant };
  try {
    return await work(sandboxes.open(thread), sandboxes);
  } finally {
    await sandboxes.remove(thread).finally(() => sandboxes.close());
  }
}
