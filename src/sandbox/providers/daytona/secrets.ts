import { createHmac } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Daytona, Sandbox } from "@daytona/sdk";
import pLimit from "p-limit";
import { messageOf } from "../../../errors/skillhost-error.ts";
import type { Access } from "../../egress/egress.ts";
import type { Secret } from "../../egress/grants.ts";
import type { ProviderOptions } from "../../provider.ts";
import { listOf, secretsOf } from "./network.ts";
import { unless, withRetries } from "./retry.ts";

type Stored = Pick<Secret, "name" | "value" | "hosts">;

/** Daytona says that a change to a sandbox's secrets takes effect "within seconds". */
const SETTLE_MS = 2000;
const CHECK_MS = 200;
const CHECK_AFTER_FAILURE_MS = 10_000;
/** No server has this name. */
export const NOWHERE = "nowhere.invalid";
/** A sandbox created with no secret must restart to take one. So it gets this void one, which all deployments share. */
const VOID: Stored = { name: "SKILLHOST_NO_SECRET", value: "skillhost-no-secret", hosts: [NOWHERE] };

/** The granted secrets, as Secrets of the Daytona organization. */
export interface Vault {
  /** Stores those that are not there yet, and gives what to attach to a sandbox: a Secret's name for each variable. */
  store(secrets: Stored[]): Promise<Record<string, string>>;
  /** Deletes this deployment's Secrets that the settings no longer grant. */
  collect(): Promise<void>;
}

export function createVault(daytona: Daytona, deployment: string, { config, env }: ProviderOptions): Vault {
  const prefix = `skillhost-${deployment}-`;
  const stored = new Set<string>();
  // A new value gets a new name. The hash has a key, so that a name cannot be used to check guesses at the value.
  const nameOf = ({ value, hosts }: Omit<Stored, "name">): string =>
    value === VOID.value
      ? VOID.value
      : prefix +
        createHmac("sha256", env.DAYTONA_API_KEY ?? "")
          .update(JSON.stringify([value, listOf(hosts, "name")]))
          .digest("hex")
          .slice(0, 24);

  return {
    async store(secrets) {
      const all = [VOID, ...secrets];
      for (const { value, hosts } of all) {
        const secret = { name: nameOf({ value, hosts }), value, hosts: listOf(hosts, "name") };
        if (!stored.has(secret.name)) await withRetries(() => daytona.secret.create(secret)).catch(unless(409));
        stored.add(secret.name);
      }
      return Object.fromEntries(all.map((secret) => [secret.name, nameOf(secret)]));
    },

    async collect() {
      const granted = config.grants.flatMap((grant) =>
        secretsOf(grant).map(([, variable]) => ({ value: env[variable]?.trim() ?? "", hosts: grant.hosts })),
      );
      const kept = new Set(granted.map(nameOf));
      // A replica with other settings may have deleted some.
      stored.clear();
      // A key that may not manage Secrets has stored none. What is past the first page waits for the next sweep.
      const page = await withRetries(() => daytona.secret.list({ name: prefix, limit: 200 })).catch(unless(403));
      for (const { id, name } of page?.items ?? [])
        if (name.startsWith(prefix) && !kept.has(name))
          await withRetries(() => daytona.secret.delete(id)).catch(unless(404));
    },
  };
}

export interface Attached {
  /** Resolves when the secrets that the thread may use now work. Daytona gives new processes their placeholders. */
  ready(): Promise<void>;
  /** Takes them all away. */
  close(): Promise<void>;
}

/** Keeps a sandbox's secrets in step with what its thread may use, starting from whatever an earlier server left. */
export function attachSecrets(
  vault: Vault,
  sandbox: Sandbox,
  access: () => Access,
  log: ProviderOptions["log"],
): Attached {
  const inOrder = pLimit(1);
  let attached: string | undefined;
  let settledMs = 0;
  let isClosed = false;

  async function update(): Promise<void> {
    const { granted, withSecrets } = access();
    const secrets = withSecrets && !isClosed ? granted.flatMap((one) => one.secrets) : [];
    const names = [...new Set(secrets.map(({ name }) => name))].sort().join();
    if (names === attached) return;
    const stored = await vault.store(secrets);
    attached = undefined;
    await withRetries(() => sandbox.updateSecrets(stored));
    [attached, settledMs] = [names, names ? Date.now() + SETTLE_MS : 0];
  }
  async function watch(): Promise<void> {
    while (await sleep(CHECK_MS, undefined, { ref: false }).then(() => !isClosed))
      await inOrder(update).catch((error: unknown) => {
        log.warn({ reason: messageOf(error) }, "could not update a sandbox's secrets");
        return sleep(CHECK_AFTER_FAILURE_MS, undefined, { ref: false });
      });
  }
  void watch();

  return {
    ready: () => inOrder(update).then(() => sleep(Math.max(0, settledMs - Date.now()))),
    close() {
      isClosed = true;
      return inOrder(update).catch(unless(404));
    },
  };
}
