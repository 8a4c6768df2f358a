import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { entriesOf, type Internet, type Network, PROXY_VARIABLES, startFirewall } from "./firewall.ts";
import { buildImage, createMachine, type Image, type Machine, PATH } from "./machine.ts";
import { DOMAIN, type PlayedSecret } from "./secrets.ts";
import type { PlayedSnapshot } from "./snapshots.ts";
import { type Answer, ok, refusal } from "./toolbox.ts";

interface CreateRequest extends Network {
  name?: string;
  snapshot?: string;
  labels?: Record<string, string>;
  secrets?: Record<string, string>[];
  autoStopInterval?: number;
  autoDeleteInterval?: number;
  [other: string]: unknown;
}

interface PlayedSandbox extends CreateRequest {
  id: string;
  name: string;
  state: "creating" | "starting" | "started" | "stopped" | "error" | "destroyed";
  labels: Record<string, string>;
  memory: number;
  disk: number;
  errorReason?: string;
  lastActivityAt: string;
  /** What the API does not tell. */
  played: {
    idleMinutes: number;
    machine: Machine;
    closeFirewall: () => void;
    /** It had a secret when it last started, without which none works. */
    hasProxy: boolean;
    /** What its proxy has heard of so far. */
    secrets: Record<string, string>[];
  };
}

/** In GiB, by tier. */
const QUOTAS = [
  { memory: 10, disk: 30 },
  { memory: 200, disk: 300 },
  { memory: 500, disk: 2000 },
];
const RESTRICTED = "Network access is restricted and cannot be overridden at the sandbox level.";
const SECRETS_DELAY_MS = 300;

export interface Organization {
  tier: 1 | 2 | 3;
  /** Gives every sandbox a disk this small, whatever it asked for. */
  diskMb?: number;
  internet: Internet;
  snapshots: PlayedSnapshot[];
  secrets: PlayedSecret[];
}

/** The sandboxes of one organization, and the main API's routes for them. */
export function createFleet(folder: string, organization: Organization, toolboxProxyUrl: () => string) {
  const sandboxes: PlayedSandbox[] = [];
  const faults = {
    /** How many of the next starts end in the error state. */
    failedStarts: 0,
    /** A sandbox stays in its starting state while this is true. */
    holdStarts: false,
    /** The list is built from an index that lags behind. */
    emptyList: false,
  };
  let stock: Promise<Image> | undefined;
  let creating: Promise<unknown> = Promise.resolve();

  const find = (idOrName: string) => sandboxes.find(({ id, name }) => id === idOrName || name === idOrName);
  const secretNamed = (name: string) => organization.secrets.find((secret) => secret.name === name);
  const pairsOf = (secrets: Record<string, string>[] = []) => secrets.flatMap((one) => Object.entries(one));

  function describe({ played: _played, secrets: _secrets, ...sandbox }: PlayedSandbox) {
    const defaults = { organizationId: "local", user: "daytona", env: {}, public: false, networkBlockAll: false };
    return { ...defaults, target: "us", cpu: 1, gpu: 0, ...sandbox, toolboxProxyUrl: toolboxProxyUrl() };
  }

  /** The variables of a new process. */
  function envOf({ id, secrets, played }: PlayedSandbox) {
    const placeholders = pairsOf(secrets).map(([variable, name]) => [variable, secretNamed(name)?.placeholder]);
    return {
      PATH,
      HOME: played.machine.home,
      DAYTONA_SANDBOX_ID: id,
      ...PROXY_VARIABLES,
      ...Object.fromEntries(placeholders),
    };
  }

  function touch(sandbox: PlayedSandbox) {
    sandbox.played.idleMinutes = 0;
    sandbox.lastActivityAt = new Date().toISOString();
  }

  async function stop(sandbox: PlayedSandbox) {
    sandbox.state = "stopped";
    touch(sandbox);
    await sandbox.played.machine.halt();
    if (sandbox.autoDeleteInterval === 0) await destroy(sandbox);
  }

  async function destroy(sandbox: PlayedSandbox) {
    sandbox.state = "destroyed";
    if (sandboxes.includes(sandbox)) sandboxes.splice(sandboxes.indexOf(sandbox), 1);
    sandbox.played.closeFirewall();
    await sandbox.played.machine.halt();
  }

  /** Starts take a moment, so the first answer is never "started". */
  function finishStart(sandbox: PlayedSandbox) {
    if (faults.holdStarts || (sandbox.state !== "creating" && sandbox.state !== "starting")) return;
    sandbox.state = "started";
    sandbox.played.hasProxy = pairsOf(sandbox.secrets).length > 0;
    if (faults.failedStarts === 0) return;
    faults.failedStarts--;
    Object.assign(sandbox, { state: "error", errorReason: "No runner could start the container." });
  }

  /** A stopped sandbox keeps its disk, and gives back its memory. */
  function checkQuota(more: { memory: number; disk: number }) {
    for (const kind of ["memory", "disk"] as const) {
      const using = sandboxes.filter(({ state }) => kind === "disk" || state !== "stopped");
      const most = QUOTAS[organization.tier - 1]![kind];
      if (using.reduce((sum, one) => sum + one[kind], more[kind]) > most)
        return refusal(400, `Total ${kind} limit exceeded. Maximum allowed: ${most}GiB.`);
    }
    return undefined;
  }

  function checkNetwork({ domainAllowList, networkAllowList }: Network) {
    const [names, ranges] = [entriesOf(domainAllowList), entriesOf(networkAllowList)];
    if (names.length > 0 && organization.tier < 3)
      return refusal(400, `${RESTRICTED} Remove domainAllowList from the request.`);
    if (names.length > 0 && ranges.length > 0) return refusal(400, "The two allow lists cannot be combined");
    if (names.length > 10) return refusal(400, "Domain allow list cannot contain more than 10 domains");
    if (ranges.length > 10) return refusal(400, "Network allow list cannot contain more than 10 networks");
    const isValid = names.every((name) => DOMAIN.test(name)) && ranges.every((range) => /^[\d.]+\/\d+$/.test(range));
    return isValid ? undefined : refusal(400, "Invalid domain or network");
  }

  function checkSecrets({ secrets }: CreateRequest) {
    return pairsOf(secrets).every(([, name]) => secretNamed(name)) ? undefined : refusal(400, "Secret not found");
  }

  async function createNow(request: CreateRequest): Promise<Answer> {
    const id = randomUUID();
    const { name = id, labels = {}, autoStopInterval = 15, autoDeleteInterval = -1 } = request;
    const snapshot = organization.snapshots.find((one) => one.name === request.snapshot);
    if (request.snapshot && snapshot?.state !== "active")
      return refusal(400, `Snapshot ${request.snapshot} is ${snapshot?.state ?? "not found"}`);
    if (request.cpu || request.memory || request.disk) return refusal(400, "A snapshot has its own resources");
    const { memory = 1, disk = 3 } = snapshot ?? {};
    const refused = checkNetwork(request) ?? checkSecrets(request) ?? checkQuota({ memory, disk });
    if (refused) return refused;
    if (find(name)) return refusal(409, `Sandbox with name ${name} already exists`);

    const stockFolder = join(folder, "stock");
    const image =
      snapshot?.image ??
      (await (stock ??= buildImage(stockFolder).then(() => ({ folder: stockFolder, isStock: true }))));
    const machine = await createMachine(join(folder, id.slice(0, 8)), image, organization.diskMb);
    const closeFirewall = await startFirewall(machine.played, organization.internet, () => ({
      network: sandbox,
      isRestricted: organization.tier < 3,
      secrets: played.hasProxy ? pairsOf(played.secrets).flatMap(([, secret]) => secretNamed(secret) ?? []) : [],
    }));
    const played = { idleMinutes: 0, machine, closeFirewall, hasProxy: false, secrets: request.secrets ?? [] };
    const fixed = { id, name, labels, memory, disk, autoStopInterval, autoDeleteInterval, played };
    const sandbox: PlayedSandbox = {
      ...request,
      ...fixed,
      state: "creating",
      lastActivityAt: new Date().toISOString(),
    };
    sandboxes.push(sandbox);
    return ok(describe(sandbox));
  }
  const create = (request: CreateRequest): Promise<Answer> => (creating = creating.then(() => createNow(request)));

  function list(query: URLSearchParams): Answer {
    const labels = Object.entries(JSON.parse(query.get("labels") ?? "{}"));
    const states = query.getAll("states");
    const found = sandboxes
      .filter((sandbox) => !faults.emptyList && labels.every(([key, value]) => sandbox.labels[key] === value))
      .filter(({ state }) => states.length === 0 || states.includes(state));
    const start = Number(query.get("cursor") ?? 0);
    const end = start + Number(query.get("limit") ?? 100);
    return ok({ items: found.slice(start, end).map(describe), nextCursor: end < found.length ? String(end) : null });
  }

  function setNetwork(sandbox: PlayedSandbox, network: Network) {
    const refused = organization.tier < 3 ? refusal(400, RESTRICTED) : checkNetwork({ ...sandbox, ...network });
    if (!refused) for (const [key, value] of Object.entries(network)) sandbox[key] = value === "" ? undefined : value;
    return refused;
  }

  function setSecrets(sandbox: PlayedSandbox, { secrets = [] }: CreateRequest) {
    const refused = checkSecrets({ secrets });
    if (refused) return refused;
    sandbox.secrets = secrets;
    setTimeout(() => (sandbox.played.secrets = secrets), SECRETS_DELAY_MS);
    return undefined;
  }

  function start(sandbox: PlayedSandbox) {
    if (sandbox.state !== "stopped")
      return sandbox.state === "started" ? undefined : refusal(409, "State change in progress");
    const refused = checkQuota({ memory: sandbox.memory, disk: 0 });
    if (!refused) touch(Object.assign(sandbox, { state: "starting" }));
    return refused;
  }

  async function answer(method: string, url: URL, body: CreateRequest): Promise<Answer> {
    const [, , , idOrName, action = ""] = url.pathname.split("/");
    if (!idOrName) return method === "POST" ? create(body) : list(url.searchParams);
    const sandbox = find(idOrName);
    if (!sandbox) return refusal(404, `Sandbox with ID or name ${idOrName} not found`);
    const routes: Record<string, () => Promise<Answer | void> | Answer | void> = {
      "GET ": () => finishStart(sandbox),
      "DELETE ": () => destroy(sandbox),
      // The older SDK, which @langchain/daytona uses, asks for this.
      "GET toolbox-proxy-url": () => ok({ url: toolboxProxyUrl() }),
      "POST stop": () => (sandbox.state === "started" ? stop(sandbox) : refusal(400, "Sandbox is not started")),
      "POST start": () => start(sandbox),
      "POST network-settings": () => setNetwork(sandbox, body),
      "PUT secrets": () => setSecrets(sandbox, body),
    };
    const route =
      routes[`${method} ${action}`] ?? (() => refusal(404, `The local server does not play ${url.pathname}.`));
    return (await route()) ?? ok(describe(sandbox));
  }

  /** Lets time pass with no request, for the timers that stop and delete sandboxes. */
  async function idle(minutes: number) {
    for (let minute = 0; minute < minutes; minute++) {
      for (const sandbox of sandboxes.slice()) {
        const { state, autoStopInterval: stopAt = 0, autoDeleteInterval: deleteAt = -1 } = sandbox;
        const idleMinutes = ++sandbox.played.idleMinutes;
        if (state === "started" && stopAt > 0 && idleMinutes >= stopAt) await stop(sandbox);
        if (state === "stopped" && deleteAt >= 0 && idleMinutes >= deleteAt) await destroy(sandbox);
      }
    }
  }

  async function close() {
    await creating;
    await Promise.all(sandboxes.slice().map(destroy));
  }

  return { sandboxes, faults, find, envOf, touch, answer, create, stop, destroy, idle, close };
}
