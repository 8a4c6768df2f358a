// Writes environment/lock.json from environment/standard.yaml. It needs uv and npm on PATH. Run: npm run lock
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "yaml";
import type { Lock } from "../src/sandbox/environment/standard-set.ts";

/** The oldest Python that the lock serves. */
const PYTHON = "3.9";
/** uv's builds for these are linked statically, and so run on any Linux. */
const UV_PLATFORMS = { x64: "musllinux_1_1_x86_64", arm64: "musllinux_1_1_aarch64" };

const listed: { python: Record<string, string[]>; node: string[] } = parse(
  readFileSync(new URL("../environment/standard.yaml", import.meta.url), "utf8"),
);
const work = mkdtempSync(join(tmpdir(), "skillhost-lock-"));
const run = (program: string, args: string[], input = ""): string =>
  execFileSync(program, args, { cwd: work, input, encoding: "utf8", stdio: ["pipe", "pipe", "inherit"] });
const nameOf = (requirement: string): string => requirement.replace(/==.*/, "");

function resolve(packages: string[], ...more: string[]): string[] {
  const options = ["--quiet", "--universal", "--no-header", "--no-annotate", "--python-version", PYTHON, ...more];
  return run("uv", ["pip", "compile", ...options, "-"], packages.join("\n"))
    .split("\n")
    .filter(Boolean);
}

/** The modules of each package that this machine's Python needs. One that it does not need goes by its own name. */
function modulesOf(group: string, requirements: string[]): Record<string, string[]> {
  run("uv", ["pip", "install", "--quiet", "--no-deps", "--target", group, "-r", "-"], requirements.join("\n"));
  const infos = readdirSync(join(work, group));
  const entries = [...new Set(requirements.map(nameOf))].map((name) => {
    const plain = name.replaceAll("-", "_");
    const info = infos.find((folder) => folder.toLowerCase().startsWith(`${plain}-`));
    const record = info ? readFileSync(join(work, group, info, "RECORD"), "utf8") : `${plain}.py,`;
    const modules = Array.from(record.matchAll(/^(\w+)(?:\.py,|\.[^/,]*so,|\/.*\.py,)/gm), ([, module = ""]) => module);
    return [name, [...new Set(modules)].filter((module) => module !== "bin").sort()];
  });
  return Object.fromEntries(entries);
}

const all = resolve(Object.values(listed.python).flat());
writeFileSync(join(work, "constraints.txt"), all.join("\n"));
const taken = new Set<string>();
const python: Lock["python"] = {};
for (const [group, packages] of Object.entries(listed.python)) {
  const names = new Set(resolve(packages, "--constraint", "constraints.txt").map(nameOf));
  const requirements = all.filter((line) => names.has(nameOf(line)) && !taken.has(nameOf(line)));
  for (const name of names) taken.add(name);
  python[group] = { requirements, modules: modulesOf(group, requirements) };
}

const [uv = ""] = resolve(["uv"]);
const wheels = Object.entries(UV_PLATFORMS).map(([arch, platform]) => {
  run("python3", ["-m", "pip", "download", "--quiet", "--no-deps", "--platform", platform, "--dest", arch, uv]);
  const [file = ""] = readdirSync(join(work, arch));
  return [arch, { file, sha256: hash("sha256", readFileSync(join(work, arch, file))) }];
});

writeFileSync(join(work, "package.json"), '{ "name": "standard-set" }');
run("npm", ["install", "--package-lock-only", "--save-exact", "--omit-lockfile-registry-resolved", ...listed.node]);
const node = JSON.parse(readFileSync(join(work, "package-lock.json"), "utf8"));

const lock: Lock = { python, uv: { requirement: uv, wheels: Object.fromEntries(wheels) }, node };
writeFileSync(new URL("../environment/lock.json", import.meta.url), `${JSON.stringify(lock, null, 2)}\n`);
rmSync(work, { recursive: true });
