import {
  chmodSync,
  copyFileSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { pacer } from "../../../waiting/pacer.ts";
import { removeTree } from "../../files/remove-tree.ts";
import type { Mount } from "../../provider.ts";

const SHOWN_AT = "/run/mounts";

/**
 * A running sandbox can be given no new mount. So it has one folder of the server's, read-only, in which its skills
 * and /node_modules are made of hard links. Installed packages need none, since their whole cache is shown.
 */
export class LinkedMounts {
  readonly readable: Record<string, string>;
  readonly links = { "/node_modules": `${SHOWN_AT}/node_modules` };
  private readonly root: string;
  private readonly keys = new Map<string, string>();

  constructor(root: string) {
    this.root = root;
    chmodSync(root, 0o755);
    this.readable = { [SHOWN_AT]: root, "/skills": makeFolder(join(root, "skills")) };
  }

  async set(mounts: Mount[], only: boolean): Promise<void> {
    const wanted = new Map(mounts.filter(({ path }) => !path.startsWith("/opt/")).map((mount) => [mount.path, mount]));
    for (const [path, key] of this.keys) {
      const isKept = wanted.has(path) ? wanted.get(path)?.key === key : !only || !path.startsWith("/skills/");
      if (isKept) continue;
      this.keys.delete(path);
      await removeTree(join(this.root, path));
    }
    for (const { path, key, folder } of wanted.values()) {
      if (this.keys.has(path)) continue;
      this.keys.set(path, "");
      await linkTree(folder, join(this.root, path), pacer());
      this.keys.set(path, key);
    }
    // The cache collects a scratch folder that seems abandoned.
    utimesSync(this.root, new Date(), new Date());
  }

  remove(): Promise<void> {
    return removeTree(this.root);
  }
}

async function linkTree(from: string, to: string, pace: () => Promise<void>): Promise<void> {
  makeFolder(to);
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) await linkTree(source, target, pace);
    else if (entry.isSymbolicLink()) symlinkSync(readlinkSync(source), target);
    else linkOrCopy(source, target);
    await pace();
  }
}

/** Some file systems have no hard links. */
function linkOrCopy(source: string, target: string): void {
  try {
    linkSync(source, target);
  } catch {
    copyFileSync(source, target);
  }
}

/** Commands may run as another user than the server, whatever its umask. */
function makeFolder(path: string): string {
  mkdirSync(path);
  chmodSync(path, 0o755);
  return path;
}
