import { hash, randomUUID } from "node:crypto";
import { existsSync, utimesSync } from "node:fs";
import { chmod, mkdir, readdir, rename, stat, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { DAY_MS } from "../access/period.ts";
import { codeOf } from "../errors/skillhost-error.ts";
import { removeTree } from "./files/remove-tree.ts";

const SCRATCH = "scratch-";

/** Folders that never change once made, shared by every process that uses the same root. */
export interface FolderCache {
  root: string;
  /** The folder, if it has been made. This counts as a use. */
  find(key: string): string | undefined;
  /** `fill` runs only when there is no such folder, and nobody sees its work until it has succeeded. */
  get(key: string, fill: (folder: string) => Promise<void>): Promise<string>;
  /** A new empty folder for the caller to remove. If a crash leaves it, it is collected. */
  scratch(): Promise<string>;
  collect(unusedDays: number): Promise<void>;
}

export function keyOf(kind: string, ...parts: unknown[]): string {
  return `${kind}-${hash("sha256", JSON.stringify(parts)).slice(0, 32)}`;
}

export function createFolderCache(root: string): FolderCache {
  const filling = new Map<string, Promise<string>>();

  async function makeScratch(): Promise<string> {
    const folder = join(root, SCRATCH + randomUUID());
    await mkdir(folder, { recursive: true, mode: 0o700 });
    return folder;
  }

  async function make(folder: string, fill: (folder: string) => Promise<void>): Promise<string> {
    const scratch = await makeScratch();
    try {
      await fill(scratch);
      await chmod(scratch, 0o755);
      await rename(scratch, folder);
    } catch (error) {
      await removeTree(scratch);
      // Another process may have made the same folder first.
      if (!existsSync(folder)) throw error;
    }
    return folder;
  }

  return {
    root,

    find: (key) => (touch(join(root, key)) ? join(root, key) : undefined),

    async get(key, fill) {
      const folder = join(root, key);
      if (touch(folder)) return folder;
      const pending = filling.get(key) ?? make(folder, fill).finally(() => filling.delete(key));
      filling.set(key, pending);
      return pending;
    },

    scratch: makeScratch,

    async collect(unusedDays) {
      for (const name of existsSync(root) ? await readdir(root) : []) {
        const discarded = join(root, SCRATCH + randomUUID());
        try {
          const { mtimeMs } = await stat(join(root, name));
          if (Date.now() - mtimeMs < (name.startsWith(SCRATCH) ? 1 : unusedDays) * DAY_MS) continue;
          // A half-deleted folder must never be found under its key.
          await rename(join(root, name), discarded);
          await removeTree(discarded);
        } catch (error) {
          if (codeOf(error) !== "ENOENT") throw error;
        }
      }
    },
  };
}

/** Records a use, and tells whether the folder is there. */
function touch(folder: string): boolean {
  try {
    utimesSync(folder, new Date(), new Date());
    return true;
  } catch {
    // A cache that cannot be written still serves what it holds.
    return existsSync(folder);
  }
}

export type Content = string | Buffer | { link: string };

export async function putFile(folder: string, path: string, content: Content, executable = false): Promise<void> {
  const target = join(folder, path);
  await mkdir(dirname(target), { recursive: true });
  // Commands may run as another user than the server, whatever its umask.
  for (let above = dirname(path); above !== "."; above = dirname(above)) await chmod(join(folder, above), 0o755);
  if (typeof content === "object" && "link" in content) return symlink(content.link, target);
  await writeFile(target, content);
  await chmod(target, executable ? 0o755 : 0o644);
}

/** A cached folder that holds these files. Those that start with a shebang are executable. */
export async function folderOf(
  cache: FolderCache,
  files: Record<string, Content>,
): Promise<{ key: string; folder: string }> {
  const key = keyOf("files", files);
  const folder = await cache.get(key, async (scratch) => {
    for (const [path, content] of Object.entries(files)) {
      await putFile(scratch, path, content, typeof content === "string" && content.startsWith("#!"));
    }
  });
  return { key, folder };
}

/** `folderOf` for files that never change. They are made and hashed again only if their folder has been collected. */
export function fixedFolder(
  cache: FolderCache,
  makeFiles: () => Promise<Record<string, Content>>,
): () => ReturnType<typeof folderOf> {
  let made: Awaited<ReturnType<typeof folderOf>> | undefined;
  return async () => (made && cache.find(made.key) ? made : (made = await folderOf(cache, await makeFiles())));
}
