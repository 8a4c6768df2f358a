import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { expect, onTestFinished } from "vitest";
import { createSandboxes } from "../../src/sandbox/sandboxes.ts";
import { sandboxSettings } from "../../src/sandbox/settings.ts";
import type { Command } from "../../src/sandbox/thread-sandbox.ts";
import { machineEnv } from "../support/cli.ts";
import { startDaytona } from "../support/daytona-server/index.ts";
import type { Account, DaytonaServer } from "../support/daytona-server/server.ts";
import { type Files, tempFolder } from "../support/folders.ts";
import { testRegistry } from "../support/registry.ts";
import { patiently } from "./harness.ts";

interface Setup {
  files?: Files;
  /** `source` is that of the seeded skills. */
  config?: (source: string) => object;
  env?: Record<string, string>;
  /** By default a new account, on tier 1. */
  account?: Account;
  /** An organization that another deployment uses too. */
  cloud?: DaytonaServer;
}

/** A deployment on a local Daytona, with one replica running and one thread open. */
export async function deploy(setup: Setup = {}) {
  const cloud = setup.cloud ?? (await startDaytona({ tier: 1, ...setup.account }));
  const { db, snapshot } = await testRegistry(setup.files ?? {});
  const source = [...snapshot.entries()][0]?.source ?? "";
  const thread = { id: randomUUID(), tenant: "default" };
  const SKILLHOST_CACHE = tempFolder();

  async function replica(changed: Pick<Setup, "config" | "env"> = {}) {
    const sandboxes = await createSandboxes({
      db,
      config: sandboxSettings.parse((changed.config ?? setup.config)?.(source)),
      dataDir: tempFolder(),
      log: pino({ enabled: false }),
      env: { ...machineEnv, SKILLHOST_CACHE, ...cloud.env, ...setup.env, ...changed.env },
    });
    onTestFinished(() => sandboxes.close());
    function open(id: string = thread.id, tenant = thread.tenant) {
      const sandbox = sandboxes.open({ id, tenant });
      const skills = (loaded: string[]) => ({ snapshot, loaded, read: [] });
      const run = (command: string, loaded: string[] = [], more: Partial<Command> = {}) =>
        sandbox.exec({ command, skills: skills(loaded), ...more });
      /** Ends this use, and waits until the server has let go of the sandbox. */
      async function leave() {
        await sandbox.release();
        const row = db.selectFrom("workspaces").select("holder").where("thread_id", "=", id);
        await expect.poll(() => row.executeTakeFirst(), patiently).toEqual({ holder: null });
      }
      return { id, sandbox, run, leave, prepare: (loaded: string[]) => sandbox.prepare(skills(loaded)) };
    }
    return { sandboxes, open, ...open() };
  }

  /** The requests that Daytona gets during `work`. */
  async function requestsOf(work: () => Promise<unknown>) {
    const before = cloud.requests.length;
    await work();
    return cloud.requests.slice(before);
  }

  return { cloud, db, thread, replica, requestsOf, ...(await replica()) };
}
