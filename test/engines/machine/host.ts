import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { createFolderCache } from "../../../src/sandbox/folder-cache.ts";

export const cache = createFolderCache(
  join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "skillhost-engines"),
);

export const SUITE = "trixie";

const APT_PACKAGES = {
  buildah: "buildah",
  mke2fs: "e2fsprogs",
  mmdebstrap: "mmdebstrap",
  "qemu-img": "qemu-utils",
  "qemu-system-x86_64": "qemu-system-x86",
  setpriv: "util-linux",
  unshare: "util-linux",
};

/** All are checked at once, so that one install is enough. */
export function checkHost() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const missing = Object.entries(APT_PACKAGES)
    .filter(([program]) => !folders.some((folder) => existsSync(join(folder, program))))
    .map(([, name]) => name);
  if (missing.length > 0) {
    const names = [...new Set(missing)].join(" ");
    throw new Error(`The test machine needs more programs. Run: apt-get install --no-install-recommends ${names}`);
  }
}

/** Gives the program's output. If it fails, the error holds what it wrote to stderr. */
export async function run(program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { maxBuffer: Infinity });
  return stdout.trim();
}

/** The Debian mirror that this host uses. On another distribution it is undefined, and mmdebstrap's default serves. */
async function debianMirror() {
  const found = await run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian");
  return found.split("\n")[0] || undefined;
}

/**
 * Installs Debian with these packages, then runs the shell script `finish`, where $root is the new system and $out is
 * the folder `out`. The system is in a private tmpfs, which is quicker than a disk and goes away even after a crash.
 */
export async function bootstrap(out: string, packages: string[], finish: string) {
  if (process.getuid?.() !== 0) throw new Error("Making a Debian system for the tests needs root. Run this as root.");
  const mirror = await debianMirror();
  const script = `out=$1; root=$1/root; shift; mkdir "$root"; mount -t tmpfs -o mode=755 tmpfs "$root"
    mmdebstrap --variant=minbase --include=${packages.join(",")} ${SUITE} "$root" "$@" </dev/null
    ${finish}`;
  await run("unshare", "--mount", "sh", "-ec", script, "sh", out, ...(mirror ? [mirror] : []));
}
