import { existsSync } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { join, posix } from "node:path";
import { LRUCache } from "lru-cache";
import { messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import { NO_SOURCE, type SkillVersion } from "../../registry/snapshot.ts";
import { parseCommand } from "../../shell/parse-command.ts";
import { createFolderCache, type FolderCache, keyOf, putFile } from "../folder-cache.ts";
import { type Installer, type Mount, type ProviderOptions, SUPPORT } from "../provider.ts";
import type { Chosen } from "../sync/skill-sync.ts";
import type { SandboxThread } from "../thread-sandbox.ts";
import { nodeSet, type PackageSet, pythonSet } from "./declared.ts";
import { createInstalls, isOffline, type Order, sharedRoot, tenantsRoot } from "./installs.ts";
import type { Part } from "./standard-set.ts";

const MODULES = "/node_modules";
/** Programs that start no other, and so can need no package. */
const PLAIN =
  /^(:|\[|cat|cd|chmod|cp|date|diff|du|echo|false|grep|head|ls|mkdir|mv|printf|pwd|rm|sleep|tail|test|touch|true|wc)$/;

/** What a command needs in order to find packages. */
interface Setup {
  mounts: Mount[];
  env: Record<string, string>;
  path: string[];
  notes: string[];
}

/** The packages that commands find: the standard set, and over it what their skills declare. */
export interface Environment {
  /** Installs what these skills need for a command, or for any. Where two have a package, the first one's is found. */
  setUp(thread: SandboxThread, chosen: Chosen[], command: string | undefined, signal: AbortSignal): Promise<Setup>;
  /** Installs the part of the standard set that has this key. It rejects with what the thread should be told. */
  provide: (key: string, thread: SandboxThread, signal: AbortSignal) => Promise<void>;
  /** Installs all of the standard set, and the operator's packages. */
  prepare(progress: (line: string) => void): Promise<void>;
  collect(): Promise<void>;
  close(): Promise<void>;
}

export function createEnvironment(
  options: ProviderOptions,
  installer: Installer | undefined,
  files: FolderCache,
): Environment {
  const { config, standard } = options;
  const installs = installer && createInstalls(options, installer, files);
  const parts = [standard.uv, ...standard.python, ...(standard.node ? [standard.node] : [])];
  const toldOffline = new LRUCache<string, true>({ max: 10_000 });
  const keys = new WeakMap<PackageSet, string>();
  const keyFor = (set: PackageSet): string => keys.get(set) ?? keys.set(set, keyOf(set.ecosystem, set)).get(set)!;
  const extras = config.packages.map(({ skill, python, node }) => ({
    skill,
    sets: [...(python.length > 0 ? [pythonSet(python)] : []), ...(node.length > 0 ? [nodeSet(node)] : [])],
  }));
  const operators = (set: PackageSet): Order => ({ key: keyFor(set), set, isOperators: true });
  const extrasFor = (name: string): Order[] =>
    extras.flatMap(({ skill, sets }) => (skill === name ? sets.map(operators) : []));

  /** A thread is told once that the index cannot be reached, and not at every import that would have needed it. */
  function isNews(error: unknown, { id }: SandboxThread): boolean {
    if (!isOffline(error)) return true;
    const wasTold = toldOffline.has(id);
    toldOffline.set(id, true);
    return !wasTold;
  }

  function orderOf({ owner, source }: SkillVersion, set: PackageSet): Order {
    if (owner.tenant === "") return operators(set);
    const isSeeded = owner.user === "" && !NO_SOURCE.includes(source);
    // A tenant's skill must not get, by declaring the same, what only the operator's credentials could fetch.
    return { key: isSeeded ? keyFor(set) : `${keyFor(set)}-own`, set, tenant: owner.tenant, isOperators: isSeeded };
  }

  async function setUp(
    thread: SandboxThread,
    chosen: Chosen[],
    command: string | undefined,
    signal: AbortSignal,
  ): Promise<Setup> {
    const runnable = chosen.filter((one) => one.runnable);
    const orders = [
      ...runnable.flatMap(({ skill, profile }) =>
        [...extrasFor(skill.name), ...setsOf(profile.packages, command).map((set) => orderOf(skill, set))].map(
          (order) => ({ order, owner: skill.name }),
        ),
      ),
      ...extrasFor("*").map((order) => ({ order, owner: "all skills" })),
    ];
    const notes = runnable.flatMap(({ skill, profile }) =>
      profile.packages.problems.map((problem) => `${skill.name}: ${problem}`),
    );
    if (orders.length > 0 && command !== undefined && needsNoPackage(command))
      return { mounts: [], env: {}, path: [], notes };

    const results = await Promise.all(
      orders.map(async ({ order, owner }) => {
        if (!installs) return `The packages for ${owner} are missing: this sandbox cannot install any.`;
        return installs.mount(order, thread, signal).catch((error: unknown) => {
          if (!(error instanceof SkillhostError)) throw error;
          // What is set up ahead of a command is told to nobody.
          if (command !== undefined && !isNews(error, thread)) return undefined;
          return `The packages for ${owner} could not be installed. ${error.message}`;
        });
      }),
    );
    const installed = [
      ...new Map(results.flatMap((one) => (typeof one === "object" ? [[one.path, one]] : []))).values(),
    ];
    const python = installed.filter(({ key }) => key.startsWith("python")).map(({ path }) => path);
    const node = installed.filter(({ key }) => key.startsWith("node"));
    const isAwaited =
      installs && standard.node && !installer.hasStandardSet && !(await installs.shared()).find(standard.node.key);
    return {
      mounts: installs ? [...installed, await linkModules(files, node, standard.node)] : [],
      env: {
        ...(python.length > 0 && { SKILLHOST_PYTHON_PACKAGES: python.join(":") }),
        ...(isAwaited && { NODE_OPTIONS: `--require=${SUPPORT}/node/arrival.cjs` }),
      },
      path: [...python.map((path) => `${path}/bin`), ...node.map(({ path }) => `${path}/node_modules/.bin`)],
      notes: [...results.filter((one) => typeof one === "string"), ...notes],
    };
  }

  return {
    setUp,

    async provide(key, thread, signal) {
      const part = parts.find((one) => one.key === key);
      if (!part || !installs) throw new SkillhostError(404, "not_found", "That is no part of the standard set.");
      await installs.mount({ ...part, isOperators: true, isAwaited: true }, thread, signal).catch((error: unknown) => {
        // The pip that comes with Python serves instead, so nothing is missing.
        if (part.name !== "pip" && isNews(error, thread)) throw error;
      });
    },

    async prepare(progress) {
      const all = [
        ...(installer?.hasStandardSet ? [] : parts.map((part) => ({ ...part, isOperators: true, name: part.label }))),
        ...extras.flatMap(({ skill, sets }) =>
          sets.map((set) => ({ ...operators(set), name: `sandbox.packages: ${set.ecosystem} for ${skill}` })),
        ),
      ];
      if (!installs) return;
      for (const [index, order] of all.entries()) {
        progress(`[${index + 1}/${all.length}] ${order.name}`);
        await installs
          .mount(order, { id: "prepare", tenant: "" }, new AbortController().signal)
          .catch((error: unknown) => {
            if (!["uv", "pip"].includes(order.name) || isOffline(error)) throw error;
            progress(`${messageOf(error)}\nThe pip that comes with Python serves instead.`);
          });
      }
    },

    async collect() {
      const roots = [sharedRoot(options.env), tenantsRoot(options.dataDir)].filter(existsSync);
      // Commands use the standard set with no word to the server, so a server that is running counts as using it.
      const shared = roots.length > 0 ? await installs?.shared() : undefined;
      for (const { key } of parts) shared?.find(key);
      for (const root of roots)
        for (const name of await readdir(root)) await createFolderCache(join(root, name)).collect(config.cache_days);
    },

    close: async () => installs?.close(),
  };
}

function needsNoPackage(command: string): boolean {
  const programs = parseCommand(command)?.commands.map(({ words }) => words[0]?.value ?? ":");
  return (
    !/node_modules|packages/i.test(command) && programs !== undefined && programs.every((name) => PLAIN.test(name))
  );
}

/**
 * The header of a script that the command names wins over the skill's other lists. If it names none, it may still start
 * one, so it gets every header's packages after those lists. Where headers disagree, the first one decides.
 */
function setsOf({ sets, inline }: Chosen["profile"]["packages"], command: string | undefined): PackageSet[] {
  if (command === undefined) return sets;
  const named = [...inline].filter(([path]) => command.includes(posix.basename(path)));
  const nameOf = (requirement: string): string => requirement.toLowerCase().replace(/[^\w.-].*/s, "");
  const requirements: string[] = [];
  for (const [, list] of named.length > 0 ? named : inline) {
    const taken = new Set(requirements.map(nameOf));
    requirements.push(...list.filter((line) => !taken.has(nameOf(line))));
  }
  const headers = requirements.length > 0 ? [pythonSet(requirements)] : [];
  return named.length > 0 ? [...headers, ...sets] : [...sets, ...headers];
}

/** ES modules ignore NODE_PATH, but every script's search for a package ends at /node_modules. */
async function linkModules(cache: FolderCache, installed: Mount[], standard: Part | undefined): Promise<Mount> {
  const key = keyOf("modules", standard?.key, ...installed.map(({ path }) => path));
  const folder = await cache.get(key, async (scratch) => {
    const links = new Map(standard?.provides.map((name) => [name, `${standard.path}/node_modules/${name}`]));
    for (const mount of installed.toReversed()) {
      for (const name of await packagesIn(join(mount.folder, "node_modules")))
        links.set(name, `${mount.path}/node_modules/${name}`);
    }
    for (const [name, link] of links) await putFile(scratch, name, { link });
  });
  return { path: MODULES, key, folder };
}

/** Packages' own scripts wrote this folder, so no link in it is followed. */
async function packagesIn(folder: string): Promise<string[]> {
  if (!(await lstat(folder).catch(() => undefined))?.isDirectory()) return [];
  const names = (await readdir(folder)).filter((name) => name === ".bin" || !name.startsWith("."));
  const inScope = async (scope: string): Promise<string[]> =>
    (await packagesIn(join(folder, scope))).map((name) => `${scope}/${name}`);
  return (await Promise.all(names.map(async (name) => (/^[@.]/.test(name) ? inScope(name) : [name])))).flat();
}
