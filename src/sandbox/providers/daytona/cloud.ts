import { setTimeout as sleep } from "node:timers/promises";
import { type CreateSandboxBaseParams, type Daytona, DaytonaError, DaytonaTimeoutError } from "@daytona/sdk";
import type { Sandbox } from "@daytona/sdk";
import { messageOf, SkillhostError } from "../../../errors/skillhost-error.ts";
import type { ProviderOptions } from "../../provider.ts";
import { isPassing, statusOf, unless, withRetries } from "./retry.ts";

export const THREAD_LABEL = "skillhost.thread";
const DEPLOYMENT_LABEL = "skillhost.deployment";
const START_ATTEMPTS = 3;
/** A sandbox that has just been used is let go within this time. */
const ROOM_WAIT_MS = 3000;

export type Parameters = CreateSandboxBaseParams & { snapshot?: string };

export const isBroken = ({ state }: Sandbox): boolean => state === "error" || state === "build_failed";
const isThreads = ({ labels }: Pick<Parameters, "labels">): boolean => Boolean(labels?.[THREAD_LABEL]);
const isGone = ({ state }: Sandbox): boolean => state === "destroying" || state === "destroyed";
export const usedMs = ({ lastActivityAt, updatedAt }: Sandbox): number =>
  Date.parse(lastActivityAt ?? updatedAt ?? "") || Date.now();

/** This deployment's sandboxes at Daytona. No other is ever listed or touched. */
export class Cloud {
  private readonly daytona: Daytona;
  private readonly deployment: string;
  private readonly options: ProviderOptions;

  constructor(daytona: Daytona, deployment: string, options: ProviderOptions) {
    this.daytona = daytona;
    this.deployment = deployment;
    this.options = options;
  }

  /** It lags behind what `get` says. */
  list(states?: "started"[]): Promise<Sandbox[]> {
    return withRetries(async () => {
      const found: Sandbox[] = [];
      const labels = { [DEPLOYMENT_LABEL]: this.deployment };
      for await (const sandbox of this.daytona.list({ labels, states })) found.push(sandbox);
      return found.filter((sandbox) => sandbox.labels[DEPLOYMENT_LABEL] === this.deployment && !isGone(sandbox));
    });
  }

  async get(owner: string): Promise<Sandbox | undefined> {
    const sandbox = await withRetries(() => this.daytona.get(this.nameOf(owner))).catch(unless(404));
    return sandbox && !isGone(sandbox) ? sandbox : undefined;
  }

  /** `owner` is a thread's id, or any new name for an ephemeral sandbox. One that fails to start is replaced. */
  async create(owner: string, parameters: Parameters): Promise<Sandbox> {
    const { idle_minutes, daytona: settings } = this.options.config;
    const all: Parameters = {
      // Daytona's own timers, so that nothing stays on the bill if this server never comes back.
      autoStopInterval: Math.ceil(idle_minutes) + 1,
      autoDeleteInterval: settings.delete_after_minutes,
      ...parameters,
      name: this.nameOf(owner),
      labels: { ...parameters.labels, [DEPLOYMENT_LABEL]: this.deployment },
    };
    const timeout = settings.start_timeout_seconds;
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.withRoom(all, () => this.daytona.create(all, { timeout })).catch(async (error: unknown) => {
          // A conflict means that an earlier try went through, and only its answer was lost.
          const made = statusOf(error) === 409 && (await this.get(owner));
          if (!made) throw error;
          return this.wake(made);
        });
      } catch (error) {
        if (isPassing(error) || statusOf(error) || error instanceof SkillhostError) throw error;
        await this.remove(await this.get(owner));
        if (error instanceof DaytonaTimeoutError || attempt === START_ATTEMPTS) throw error;
      }
    }
  }

  async wake(sandbox: Sandbox): Promise<Sandbox> {
    if (isBroken(sandbox)) throw new DaytonaError(`the sandbox is broken: ${sandbox.errorReason}`);
    const timeout = this.options.config.daytona.start_timeout_seconds;
    if (sandbox.state === "stopping") await withRetries(() => sandbox.waitUntilStopped(timeout));
    if (["stopped", "paused", "archiving", "archived"].includes(sandbox.state ?? ""))
      await this.withRoom(sandbox, () => sandbox.start(timeout)).catch(unless(409));
    await withRetries(() => sandbox.waitUntilStarted(timeout));
    return sandbox;
  }

  /** Daytona answers 400 for one that is stopped already, and 409 for one that is stopping. */
  async stop(sandbox: Sandbox): Promise<void> {
    await withRetries(() => sandbox.stop())
      .catch(unless(400))
      .catch(unless(404))
      .catch(unless(409));
  }

  /** It waits, since a sandbox keeps its share of the quota until it is gone. */
  async remove(sandbox: Sandbox | undefined): Promise<void> {
    await withRetries(async () => sandbox?.delete(60, true)).catch(unless(404));
  }

  /** Those that belong to a thread on which no server has a lease, the stopped and then the longest unused first. */
  private async idle(sandboxes: Sandbox[]): Promise<Sandbox[]> {
    const leased = this.options.db.selectFrom("workspaces").select("thread_id").where("holder", "is not", null);
    const held = new Set((await leased.where("held_until", ">", Date.now()).execute()).map((row) => row.thread_id));
    return sandboxes
      .filter(({ labels }) => labels[THREAD_LABEL] && !held.has(labels[THREAD_LABEL]))
      .sort((a, b) => Number(a.state === "started") - Number(b.state === "started") || usedMs(a) - usedMs(b));
  }

  /** Names are unique, so neither a retry nor a second replica can make a second sandbox. */
  private nameOf(owner: string): string {
    return `skillhost-${this.deployment.slice(0, 8)}-${owner}`;
  }

  /** Makes room for a start: an idle sandbox is deleted for its disk, or stopped for its memory and cores. */
  private async withRoom<T>(wanted: Pick<Parameters, "labels">, start: () => Promise<T>): Promise<T> {
    const { daytona: settings, memory_mb, total_memory_mb = Infinity } = this.options.config;
    const most = Math.min(settings.max_sandboxes, Math.floor(total_memory_mb / memory_mb));
    const freed = new Set<string>();
    const list = async (states?: "started"[]) => (await this.list(states)).filter(({ id }) => !freed.has(id));
    for (let waitedMs = 0; ;) {
      let cause = `All ${most} sandboxes are in use (sandbox.${most < settings.max_sandboxes ? "total_memory_mb" : "daytona.max_sandboxes"}).`;
      let quota: string | undefined;
      try {
        if (!isThreads(wanted) || (await list(["started"])).filter(isThreads).length < most)
          return await withRetries(start);
      } catch (error) {
        quota = /Total (disk|memory|CPU) limit exceeded/i.exec(messageOf(error))?.[1];
        if (!quota) throw error;
        cause = `The Daytona organization has used up its ${quota} quota, and no sandbox is idle. Raise its tier, or lower sandbox.${quota === "CPU" ? "daytona.cpu" : `${quota}_mb`}.`;
      }
      const others = await list(quota === "disk" ? undefined : ["started"]);
      const [oldest] = await this.idle(others);
      // An installer's sandbox gives its room back by itself.
      const patienceMs = quota && !others.every(isThreads) ? settings.start_timeout_seconds * 1000 : ROOM_WAIT_MS;
      if (oldest) {
        freed.add(oldest.id);
        await (quota === "disk" ? this.remove(oldest) : this.stop(oldest));
      } else if ((waitedMs += 1000) <= patienceMs) await sleep(1000);
      else throw new SkillhostError(429, "too_many_sandboxes", cause, { retryAfterSeconds: 5 });
    }
  }
}
