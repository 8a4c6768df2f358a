import * as fs from "node:fs";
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
  /** A file with the key of what is at each path. It is absent while the folder is being changed. */
  private readonly record: string;
  private keys: Map<string, string> | undefined;

  /** The links stay in `parent` for the thread's next sandbox. */
  constructor(parent: string) {
    this.root = join(parent, "mounts");
    this.record = join(parent, "mounts.json");
    this.readable = { [SHOWN_AT]: makeFolder(this.root), "/skills": makeFolder(join(this.root, "skills")) };
  }

  async set(mounts: Mount[], only: boolean): Promise<void> {
    const wanted = new Map(mounts.filter(({ path }) => !path.startsWith("/opt/")).map((mount) => [mount.path, mount]));
    const keys = (this.keys ??= this.readKeys());
    const isStale = (path: string): boolean =>
      wanted.has(path) ? wanted.get(path)?.key !== keys.get(path) : only && path.startsWith("/skills/");
    const stale = [...new Set([...keys.keys(), ...wanted.keys()])].filter(isStale);
    if (stale.length === 0) return;
    fs.rmSync(this.record, { force: true });
    for (const path of stale) {
      const mount = wanted.get(path);
      keys.set(path, "");
      await removeTree(join(this.root, path));
      if (mount) await linkTree(mount.folder, join(this.root, path), pacer());
      if (mount) keys.set(path, mount.key);
      else keys.delete(path);
    }
    fs.writeFileSync(this.record, JSON.stringify([...keys]));
  }

  private readKeys(): Map<string, string> {
    try {
      return new Map(JSON.parse(fs.readFileSync(this.record, "utf8")));
    } catch {
      // Whatever skills are there have no known key, and so are replaced or removed.
      return new Map(fs.readdirSync(join(this.root, "skills")).map((name) => [`/skills/${name}`, ""]));
    }
  }
}

async function linkTree(from: string, to: string, pace: () => Promise<void>): Promise<void> {
  makeFolder(to);
  for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) await linkTree(source, target, pace);
    else if (entry.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(source), target);
    else linkOrCopy(source, target);
    await pace();
  }
}

/** Some file systems have no hard links. */
function linkOrCopy(source: string, target: string): void {
  try {
    fs.linkSync(source, target);
  } catch {
    fs.copyFileSync(source, target);
  }
}

/** Commands may run as another user than the server, whatever its umask. */
function makeFolder(path: string): string {
  if (fs.mkdirSync(path, { recursive: true })) fs.chmodSync(path, 0o755);
  return path;
}
