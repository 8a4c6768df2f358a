import { posix } from "node:path";
import { parse as parseToml } from "smol-toml";
import { z } from "zod";
import { messageOf } from "../../errors/skillhost-error.ts";
import type { Skill } from "../../skills/skill.ts";

/** Files that say what a skill's scripts need, as opposed to those of its examples and templates. */
const MANIFEST = /^((scripts?|src|lib|bin|tools)\/([^/]+\/)?)?(requirements\.txt|pyproject\.toml|package\.json)$/;
const INCLUDE = /^\s*(?:-r|-c|--requirement|--constraint)[\s=]*(\S+)/gm;
const SCRIPT_HEADER = /^# \/\/\/ script\r?\n((?:#(?: .*)?\r?\n)+?)# \/\/\/\r?$/m;

/** Instructions that run a TypeScript file this way count on npx to fetch the runner. */
const RUNNER = /\bnpx (?:-y |--yes )?(bun|tsx)\b/g;

const pythonMetadata = z.object({ dependencies: z.array(z.string()).default([]) });
const versions = z.record(z.string(), z.string()).optional();
/** Without its scripts, name and version, which do not change what is installed. */
const packageJson = z.object({
  dependencies: versions,
  devDependencies: versions,
  optionalDependencies: versions,
  overrides: z.unknown().optional(),
});

/** One run of an installer. Equal sets are installed once, whichever skills have them. */
export interface PackageSet {
  ecosystem: "python" | "node";
  /** What the installer reads, and all of the skill that it sees. */
  files: Record<string, string | Buffer>;
  /** What to install: a path among `files` for pip, and packages besides those in package.json for npm. */
  args: string[];
  /** It lists every package at its version, so the installer adds none. */
  isLocked?: true;
}

export interface Declared {
  sets: PackageSet[];
  /** From PEP 723 headers, by the script's path. */
  inline: Map<string, string[]>;
  problems: string[];
}

export function pythonSet(requirements: string[]): PackageSet {
  const files = { "requirements.txt": [...new Set(requirements)].toSorted().join("\n") };
  return { ecosystem: "python", files, args: ["requirements.txt"] };
}

export function nodeSet(packages: string[]): PackageSet {
  return { ecosystem: "node", files: { "package.json": "{}" }, args: [...new Set(packages)].toSorted() };
}

const READERS: Record<string, typeof readRequirements> = {
  ".txt": readRequirements,
  ".toml": readPyproject,
  ".json": readPackageJson,
};

export async function declaredPackages(skill: Skill, scripts: Map<string, string>): Promise<Declared> {
  const declared: Declared = { sets: [], inline: new Map(), problems: [] };
  const paths = new Set(skill.files.map((file) => file.path));
  for (const path of paths) {
    try {
      const header = SCRIPT_HEADER.exec(scripts.get(path) ?? "")?.[1];
      if (header) declared.inline.set(path, pythonMetadata.parse(parseToml(header.replace(/^# ?/gm, ""))).dependencies);
      if (!MANIFEST.test(path)) continue;
      const set = await READERS[posix.extname(path)]?.(skill, path, paths);
      if (set) declared.sets.push(set);
    } catch (error) {
      const reason = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
      declared.problems.push(`The dependencies in ${path} could not be read: ${reason}`);
    }
  }
  const runners = Array.from(skill.body.matchAll(RUNNER), ([, name = ""]) => name);
  if (runners.length > 0 && [...paths].some((path) => /^(scripts\/.*|[^/]*)\.ts$/.test(path)))
    declared.sets.push(nodeSet(runners));
  return declared;
}

async function readRequirements(skill: Skill, path: string, paths: Set<string>): Promise<PackageSet | undefined> {
  const files: Record<string, Buffer> = {};
  const wanted = new Set([path]);
  for (const next of wanted) {
    files[next] = await skill.read(next);
    for (const [, name = ""] of files[next].toString().matchAll(INCLUDE)) {
      const included = posix.join(posix.dirname(next), name);
      if (paths.has(included)) wanted.add(included);
    }
  }
  return /^\s*[^#\s]/m.test(String(files[path])) ? { ecosystem: "python", files, args: [path] } : undefined;
}

async function readPyproject(skill: Skill, path: string): Promise<PackageSet | undefined> {
  const { project = {} } = parseToml(new TextDecoder().decode(await skill.read(path)));
  const { dependencies } = pythonMetadata.parse(project);
  return dependencies.length > 0 ? pythonSet(dependencies) : undefined;
}

async function readPackageJson(skill: Skill, path: string, paths: Set<string>): Promise<PackageSet | undefined> {
  const folder = posix.dirname(path);
  const manifest = packageJson.parse(JSON.parse(new TextDecoder().decode(await skill.read(path))));
  const isEmpty =
    Object.keys({ ...manifest.dependencies, ...manifest.devDependencies, ...manifest.optionalDependencies }).length ===
    0;
  if (isEmpty) return undefined;
  const lock = posix.join(folder, "package-lock.json");
  const files = {
    "package.json": JSON.stringify(manifest),
    ...(paths.has(lock) && { "package-lock.json": await skill.read(lock) }),
  };
  return { ecosystem: "node", files, args: [] };
}
