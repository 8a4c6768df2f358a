import { execFile } from "node:child_process";
import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { z } from "zod";
import { isUnder } from "../../files/paths.ts";
import type { SandboxOptions } from "../../provider.ts";

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];
/** What programs need to find their libraries, fonts and certificates. The rest of /etc is the server's business. */
const ETC =
  /^(alternatives|ld\.so\.cache|fonts|libreoffice|chromium(\.d)?|mime\.types|localtime|papersize|ghostscript|ImageMagick-\d|java-.*|texmf|os-release|protocols|services)$/;
const DATA = [
  "/etc/ssl/certs",
  "/etc/ssl/cert.pem",
  "/etc/pki/tls/cert.pem",
  "/etc/pki/tls/certs",
  "/etc/pki/ca-trust",
  "/etc/ca-certificates/extracted",
  "/var/cache/fontconfig",
  "/var/lib/texmf",
  "/var/lib/ghostscript",
  "/var/lib/libreoffice",
  "/opt/google/chrome",
  // Without it scikit-learn finds no cores, and prints a traceback.
  "/sys/devices/system/cpu",
];

const PATH = ["/usr/local/bin", "/usr/bin", "/bin"];

/** Of the Python behind any virtual environment or version manager's shim. */
const ASK_PYTHON = `import json, os, sys
print(json.dumps({"executable": os.path.realpath(sys.executable), "version": "%d.%d.%d" % sys.version_info[:3],
  "prefix": os.path.realpath(sys.base_prefix), "library": os.path.dirname(os.path.realpath(os.__file__))}))`;

const pythonFacts = z.object({
  executable: z.string(),
  version: z.string(),
  prefix: z.string(),
  library: z.string(),
});

/** The part of this machine that every command sees. */
export interface HostSystem {
  /** Arguments for bwrap. */
  mounts: string[];
  python: z.infer<typeof pythonFacts> | undefined;
  perl: string | undefined;
  path: string[];
  runtime: string;
}

/** Where commands find the host's programs. */
export function systemPath({ read_only_paths }: SandboxOptions["config"]): string[] {
  const node = dirname(process.execPath);
  const added = read_only_paths.map((folder) => join(folder, "bin")).filter(existsSync);
  return [...(PATH.includes(node) ? [] : [node]), ...PATH, ...added];
}

/** `more` are further paths to show. */
export async function findHostSystem(
  { dataDir, config, env }: Omit<SandboxOptions, "db" | "log">,
  more: string[] = [],
): Promise<HostSystem> {
  const answer = await promisify(execFile)("python3", ["-I", "-S", "-c", ASK_PYTHON], { env }).catch(() => undefined);
  const python = answer && pythonFacts.parse(JSON.parse(answer.stdout));
  const home = env.HOME ?? homedir();
  const etc = readdirSync("/etc").filter((name) => ETC.test(name));
  const shown = [
    ...SYSTEM,
    ...etc.map((name) => `/etc/${name}`),
    ...DATA,
    ...nodePaths(),
    ...(python ? pythonPaths(python, home) : []),
    ...config.read_only_paths,
    ...more,
  ];
  const installation = fileURLToPath(new URL("../../../..", import.meta.url));
  const hidden = [home, process.cwd(), dataDir, installation, env.SKILLHOST_CONFIG ?? ""];
  return {
    mounts: mountArguments(
      shown.filter(existsSync),
      hidden.filter(existsSync).map((path) => realpathSync(path)),
    ),
    python,
    perl: PATH.map((folder) => join(folder, "perl")).find(existsSync),
    path: systemPath(config),
    runtime: JSON.stringify([process.arch, process.versions.modules, python?.version, python?.executable]),
  };
}

function nodePaths(): string[] {
  const prefix = dirname(dirname(process.execPath));
  // conda's Node is a small program that loads libnode and other libraries from its prefix.
  const isShared = existsSync(join(prefix, `lib/libnode.so.${process.versions.modules}`));
  const parts = ["bin/npm", "bin/npx", isShared ? "lib" : "lib/node_modules", "include/node"];
  return [process.execPath, ...parts.map((part) => join(prefix, part))];
}

/** Never a whole prefix, which may be a home or a project with its .env. */
function pythonPaths({ prefix, executable, library }: z.infer<typeof pythonFacts>, home: string): string[] {
  const isDedicated = prefix !== home && prefix !== join(home, ".local");
  const parts = isDedicated ? ["bin", "lib", "lib64", "include", "ssl"].map((part) => join(prefix, part)) : [];
  return [...parts, executable, library];
}

/** The folders that bwrap makes by itself above a mount are closed to all but the user who started it. */
export function mount(option: string, source: string, target: string): string[] {
  return ["--dir", dirname(target), option, source, target];
}

/** Shows and hides paths that may lie inside one another, such as a project under /usr/src with a Python of its own. */
function mountArguments(shown: string[], hidden: string[]): string[] {
  const secret = hidden.filter((path) => !shown.includes(path));
  const rules = [...new Set([...shown, ...secret])].sort((a, b) => a.length - b.length);
  const args: string[] = [];
  const seal: string[] = [];
  for (const [index, path] of rules.entries()) {
    const above = rules.slice(0, index).findLast((rule) => isUnder(path, rule));
    const visible = above !== undefined && shown.includes(above);
    if (visible === shown.includes(path)) continue;
    const stat = lstatSync(path);
    if (!visible) {
      const staysLink = stat.isSymbolicLink() && shown.some((rule) => isUnder(realpathSync(path), rule));
      args.push(...(staysLink ? mount("--symlink", readlinkSync(path), path) : mount("--ro-bind", path, path)));
    } else if (stat.isDirectory()) {
      args.push("--tmpfs", path);
      seal.push("--remount-ro", path);
    } else {
      args.push("--ro-bind", "/dev/null", path);
    }
  }
  return [...args, ...seal];
}
