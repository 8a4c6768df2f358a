import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { LRUCache } from "lru-cache";
import { hasRoom, noRoom } from "../../db/disk-space.ts";
import { codeOf, messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import { span } from "../../telemetry/span.ts";
import { unlessAborted } from "../../waiting/unless-aborted.ts";
import { createFolderCache, type FolderCache, folderOf, keyOf } from "../folder-cache.ts";
import { Ends } from "../output.ts";
import { type Installer, type Mount, PACKAGES, type Process, type ProviderOptions } from "../provider.ts";
import { fairSlots } from "../slots.ts";
import type { SandboxThread } from "../thread-sandbox.ts";
import type { PackageSet } from "./declared.ts";
import { fetchUv } from "./fetch-uv.ts";
import { installCommand } from "./install-command.ts";

const INPUT = "/opt/input";
const RETRY_AFTER_MS = 60_000;
/** How the proxy's refusal begins when it cannot connect to an index. */
const OFFLINE = "The package index is not available.";
/** The fewest of which one tenant cannot take all: see slots.ts. */
const SLOTS = 8;
const MAX_WAITING = 1000;

/** A set to install, and where. */
export interface Order {
  key: string;
  set: PackageSet;
  /** Absent for what the operator chose for all tenants, which alone enters the shared cache. */
  tenant?: string | undefined;
  /** The operator chose it, so the indexes' credentials serve it. */
  isOperators: boolean;
  /** A program is waiting for it, in the middle of an import. */
  isAwaited?: true;
}

export interface Installs {
  /** Installs a set the first time that it is needed. A failure is a SkillhostError that names the cause. */
  mount(order: Order, thread: SandboxThread, signal: AbortSignal): Promise<Mount>;
  shared(): Promise<FolderCache>;
  close(): Promise<void>;
}

/** The folder that holds the shared cache of each runtime. */
export function sharedRoot(env: NodeJS.ProcessEnv): string {
  const caches = env.XDG_CACHE_HOME ?? join(env.HOME ?? homedir(), ".cache");
  return resolve(env.SKILLHOST_CACHE ?? join(caches, "skillhost"), "packages");
}

/** The folder that holds each tenant's own cache. */
export function tenantsRoot(dataDir: string): string {
  return join(dataDir, "sandbox", "packages");
}

/** Where the sets that a sandbox sees in one of PACKAGES are kept on the server. */
export function packagesFolder({ env, dataDir }: ProviderOptions, runtime: string, tenant?: string): string {
  return tenant === undefined
    ? join(sharedRoot(env), keyOf("runtime", runtime))
    : join(tenantsRoot(dataDir), keyOf("tenant", runtime, tenant));
}

export function createInstalls(options: ProviderOptions, installer: Installer, files: FolderCache): Installs {
  const { config, log, standard } = options;
  const failures = new LRUCache<string, SkillhostError>({ max: 1000, ttl: RETRY_AFTER_MS });
  const pending = new Map<string, { done: Promise<string>; waiters: number; controller: AbortController }>();
  const inSlot = fairSlots(SLOTS, MAX_WAITING, () => failure("Too many installations are waiting. Try again shortly."));
  let wasOffline = false;
  const cacheOf = async (tenant?: string): Promise<FolderCache> =>
    createFolderCache(packagesFolder(options, await installer.runtime(), tenant));

  async function mount(order: Order, thread: SandboxThread, signal: AbortSignal): Promise<Mount> {
    const { key, tenant } = order;
    const cache = await cacheOf(tenant);
    const path = `${tenant === undefined ? PACKAGES.shared : PACKAGES.tenant}/${key}`;
    const found = cache.find(key);
    if (found) return { path, key, folder: found };
    const id = join(cache.root, key);
    if (failures.has(id)) throw failures.get(id);
    signal.throwIfAborted();

    let job = pending.get(id);
    if (!job || job.controller.signal.aborted) {
      const controller = new AbortController();
      const fill = (folder: string): Promise<void> =>
        span("sandbox.install", { ecosystem: order.set.ecosystem, key }, () =>
          install(order, { path, key, folder }, thread, controller.signal),
        );
      const done = cache.get(key, fill).catch((error: unknown) => {
        if (controller.signal.aborted) throw error;
        const isUnwritable = tenant === undefined && /^(EACCES|EROFS|EPERM|ENOTDIR)$/.test(codeOf(error));
        const reason = isUnwritable
          ? `The cache cannot be written (${codeOf(error)}). The operator can set SKILLHOST_CACHE to a folder that can.`
          : messageOf(error);
        const failed = isOffline(error) ? error : failure(reason);
        const what = key === standard.uv.key && !isOffline(error) ? "uv, so pip is used" : "packages";
        if (!isOffline(error) || !wasOffline) log.warn({ key, reason: failed.message }, `could not install ${what}`);
        wasOffline = isOffline(error);
        failures.set(id, failed);
        throw failed;
      });
      pending.set(id, (job = { done, waiters: 0, controller }));
      void done.catch(() => {}).then(() => pending.get(id)?.done === done && pending.delete(id));
    }
    const { done, controller } = job;
    job.waiters++;
    try {
      return { path, key, folder: await unlessAborted(done, signal) };
    } finally {
      // An installation that nobody waits for any more would only delay the others.
      if (--job.waiters === 0) controller.abort();
    }
  }

  async function install(order: Order, target: Mount, thread: SandboxThread, signal: AbortSignal): Promise<void> {
    if (!(await hasRoom(target.folder))) throw noRoom();
    if (order.key === standard.uv.key) return fetchUv(options, target.folder, signal);
    const needsUv = order.set.ecosystem === "python" && !installer.hasStandardSet;
    // pip does the work where the operator's index has no uv.
    const orPip = (error: unknown): undefined => {
      if (isOffline(error)) throw error;
    };
    const uv = needsUv ? await mount({ ...standard.uv, isOperators: true }, thread, signal).catch(orPip) : undefined;
    const mounts = [{ path: INPUT, ...(await folderOf(files, order.set.files)) }, ...(uv ? [uv] : [])];
    await inSlot(thread, signal, () => runInstaller(order, mounts, target, signal));
  }

  async function runInstaller(order: Order, mounts: Mount[], target: Mount, signal: AbortSignal): Promise<void> {
    log.info({ key: order.key }, "installing packages, which later commands will find ready");
    const errors = new Ends(8000);
    const refusals = new Set<string>();
    const late = AbortSignal.timeout(config.install_timeout_seconds * 1000);
    const process: Process = {
      id: randomUUID(),
      command: installCommand(order.set, target.path, `${standard.uv.path}/bin/uv`, INPUT, order.isAwaited),
      stdin: "",
      env: { SKILLHOST_INSTALLER: "1" },
      path: { before: [], after: [] },
      aliases: [],
      folders: [],
      access: { granted: [], withSecrets: false, indexes: order.isOperators ? "operator" : "thread" },
      onOutput: (stream, bytes) => stream === "stderr" && errors.write(bytes.toString()),
      signal: AbortSignal.any([signal, late]),
    };
    const { exitCode } = await installer.run(process, mounts, target, (note) => refusals.add(note));
    signal.throwIfAborted();
    if (late.aborted) throw failure(`${describeSet(order.set)}: it took longer than sandbox.install_timeout_seconds.`);
    if (exitCode === 0) return void (wasOffline = false);
    const offline = [...refusals].find((note) => note.startsWith(OFFLINE));
    if (offline) throw new SkillhostError(424, "index_unreachable", offline);
    const lines = errors
      .text()
      .split("\n")
      .filter((line) => line.trim() && !/Retrying|complete log/.test(line));
    const hint = refusals.size > 0 ? [...refusals, "The operator can allow a host under sandbox.index_hosts."] : [];
    throw failure([`${describeSet(order.set)}:`, lines.slice(-12).join("\n").slice(-1500), ...hint].join("\n"));
  }

  return {
    mount,
    shared: () => cacheOf(),
    async close() {
      for (const { controller } of pending.values()) controller.abort();
      await Promise.allSettled(Array.from(pending.values(), ({ done }) => done));
    },
  };
}

function describeSet({ ecosystem, files, args, isLocked }: PackageSet): string {
  const asked =
    ecosystem === "python"
      ? String(files[args[0] ?? ""]).replace(isLocked ? /==.*/g : /#.*/g, "")
      : args.join(" ") || String(files["package.json"]);
  return [...new Set(asked.trim().split(/\s*\n\s*/))].join(", ").slice(0, 300);
}

export function isOffline(error: unknown): error is SkillhostError {
  return error instanceof SkillhostError && error.code === "index_unreachable";
}

function failure(message: string): SkillhostError {
  return new SkillhostError(502, "install_failed", message.replace(/(https?:\/\/)[^\s/]+@/g, "$1"));
}
