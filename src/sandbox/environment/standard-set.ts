import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { type Content, keyOf } from "../folder-cache.ts";
import { PACKAGES, SUPPORT } from "../provider.ts";
import type { SandboxSettings } from "../settings.ts";
import { type PackageSet, pythonSet } from "./declared.ts";

const FOLDER = fileURLToPath(new URL("../../../environment", import.meta.url));
/** Playwright looks for its browser under the revision that its version was built with, and the model may install any. */
const REVISIONS = { from: 1080, to: 1400 };
const BROWSERS = ["chrome-linux", "chrome-linux64", "chrome-linux-arm64"].map((folder) => `${folder}/chrome`);
const SHELLS = ["linux64", "linux-arm64"].map((arch) => `chrome-headless-shell-${arch}/chrome-headless-shell`);

const NAME = /^(?:@[\w.-]+\/)?\w[\w.-]*(?=$|[\s@<=>~![;])/;

export type Manager = "apt" | "dnf" | "pacman";
export type Program = { name: string; finds?: string | string[] } & Partial<Record<Manager, string[]>>;

export interface Lock {
  /** By group. `modules` is by package. */
  python: Record<string, { requirements: string[]; modules: Record<string, string[]> }>;
  uv: { requirement: string; wheels: Record<string, { file: string; sha256: string }> };
  /** A package-lock.json. */
  node: { packages: { "": { dependencies: Record<string, string> } } };
}

/** A part of the standard set that is installed in one go, at `path`. */
export interface Part {
  name: string;
  /** What it holds, for people. */
  label: string;
  key: string;
  path: string;
  set: PackageSet;
  /** The names by which programs ask for it. */
  provides: string[];
}

/** environment/standard.yaml at its locked versions, with the operator's changes. */
export interface StandardSet {
  python: Part[];
  /** Absent if the operator left out all of its packages. */
  node: Part | undefined;
  /** It installs the others, so it cannot be left out. */
  uv: Part & Pick<Lock["uv"], "wheels">;
  /** The packages that were asked for by name, without what they depend on. */
  names: { python: string[]; node: string[] };
  programs: Program[];
}

export function readStandardSet({ standard_set, packages }: SandboxSettings): StandardSet {
  const { without, programs } = standard_set;
  const read = (name: string): string => readFileSync(join(FOLDER, name), "utf8");
  const listed: { python: Record<string, string[]>; node: string[]; programs: Program[] } = parse(
    read("standard.yaml"),
  );
  const lock: Lock = JSON.parse(read("lock.json"));
  const python = Object.values(listed.python).flat();
  const known = [...python, ...listed.node, ...listed.programs.map(({ name }) => name)];
  const unknown = without.find((name) => name !== "*" && !known.includes(name));
  if (unknown) {
    const message = `sandbox.standard_set.without names ${unknown}, which is not in the standard set. It has ${known.join(", ")}.`;
    throw new SkillhostError(400, "invalid_setting", message);
  }
  const isKept = (name: string): boolean => !without.includes(name) && (name === "pip" || !without.includes("*"));
  const part = (name: string, set: PackageSet, provides: string[]): Part => {
    const key = keyOf(name, set);
    const asked = (name === "npm" ? listed.node : (listed.python[name] ?? [])).filter(isKept);
    return { name, label: asked.join(", ") || name, key, path: `${PACKAGES.shared}/${key}`, set, provides };
  };

  // A group holds dependencies of the later ones, so it goes only with all of those.
  const needed = Object.values(listed.python).findLastIndex((names) => names.some(isKept)) + 1;
  const groups = Object.entries(lock.python)
    .slice(0, needed)
    .flatMap(([group, { requirements, modules }]) => {
      const kept = Object.entries(modules).filter(([name]) => isKept(name));
      const lines = requirements.filter((line) => isKept(line.replace(/==.*/, "")));
      const provides = new Set(kept.flatMap(([name, imports]) => [name.replaceAll("-", "_"), ...imports]));
      return kept.length > 0 ? part(group, { ...pythonSet(lines), isLocked: true }, [...provides]) : [];
    });
  const dependencies = Object.entries(lock.node.packages[""].dependencies).filter(([name]) => isKept(name));
  const files = {
    "package.json": JSON.stringify({ dependencies: Object.fromEntries(dependencies) }),
    "package-lock.json": JSON.stringify(lock.node),
  };
  const node = listed.node.filter(isKept);
  // A URL may hold a password, and so the model is told only of packages that are given by name.
  const added = (ecosystem: PackageSet["ecosystem"]): string[] =>
    packages.flatMap((one) => (one.skill === "*" ? one[ecosystem].flatMap((line) => NAME.exec(line) ?? []) : []));
  return {
    python: groups,
    node: node.length > 0 ? part("npm", { ecosystem: "node", files, args: [] }, node) : undefined,
    uv: { ...part("uv", pythonSet([lock.uv.requirement]), []), wheels: lock.uv.wheels },
    names: {
      python: [...python.filter((name) => isKept(name) && name !== "pip"), ...added("python")],
      node: [...node, ...added("node")],
    },
    programs: [...listed.programs.filter(({ name }) => isKept(name)), ...programs.map((name) => ({ name }))],
  };
}

export function packagesOf(program: Program, manager: Manager): string[] {
  return program[manager] ?? [program.name];
}

/** The program or path by which it is found in one of these folders, if it is. */
export function findProgram({ name, finds = name }: Program, path: string[]): string | undefined {
  const exists = (sign: string): boolean =>
    sign.startsWith("/") ? existsSync(sign) : path.some((folder) => existsSync(join(folder, sign)));
  return [finds].flat().find(exists);
}

/** What the model is told is installed. `programs` are those that the sandbox has. */
export function describeStandardSet({ names }: StandardSet, programs: Program[]): string {
  const list = (label: string, items: string[]): string[] =>
    items.length > 0 ? [`${label}: ${items.join(", ")}.`] : [];
  const commands = programs.flatMap(({ name, finds = name }) => (name === "fonts" ? [] : String([finds].flat()[0])));
  return [
    ...list("Python packages", names.python),
    ...list("npm packages, for require and import anywhere", names.node),
    ...list("Programs", [...commands, "uv", "node"]),
    ...(commands.length < programs.length
      ? ["CJK fonts are installed, and matplotlib uses them with no setting."]
      : []),
  ].join(" ");
}

/** What a real sandbox has under SUPPORT, by relative path. */
export function supportFiles({ python, node, uv, programs }: StandardSet, present = programs): Record<string, Content> {
  const root = join(FOLDER, "support");
  const paths = readdirSync(root, { recursive: true, encoding: "utf8" }).filter(
    (path) => statSync(join(root, path)).isFile() && !path.includes("__pycache__"),
  );
  const files: Record<string, Content> = Object.fromEntries(
    paths.sort().map((path) => [path, readFileSync(join(root, path), "utf8")]),
  );
  // Scripts look for it on PATH to learn whether they can use it.
  if (!present.some(({ name }) => name === "libreoffice")) delete files["bin/soffice"];
  const line = (kind: string, { path, provides }: Part): string => `${[kind, path, ...provides].join(" ")}\n`;
  files["standard.txt"] = [
    line("uv", uv),
    ...python.map((one) => line("python", one)),
    node && line("node", node),
    ...programs.map(
      (one) => `${["program", [one.finds ?? one.name].flat().join(), one.name, ...packagesOf(one, "apt")].join(" ")}\n`,
    ),
  ].join("");
  for (const path of [...BROWSERS, ...SHELLS, "chrome-linux/headless_shell"])
    files[`browsers/any/${path}`] = { link: `${SUPPORT}/chromium` };
  for (let revision = REVISIONS.from; revision <= REVISIONS.to; revision++)
    for (const name of ["chromium", "chromium_headless_shell"]) files[`browsers/${name}-${revision}`] = { link: "any" };
  return files;
}

/** The content of the .pth file that joins a sandbox's virtual environment to the standard set. */
export const SITE_HOOK = `${SUPPORT}/python\nimport skillhost_site\n`;
