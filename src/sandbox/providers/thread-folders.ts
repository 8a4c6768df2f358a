import { existsSync, lchownSync, mkdirSync, opendirSync, statSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { diskSpace } from "../../db/disk-space.ts";
import { removeTree } from "../files/remove-tree.ts";
import { MEMORIES, type Provider, type Sandbox, STATE, WORKSPACE, WRITABLE } from "../provider.ts";

/** Where a local sandbox keeps all that a thread can write. */
export function threadFolder(dataDir: string, id: string): string {
  return join(dataDir, "sandbox", "copies", id);
}

/** From each writable path in a sandbox to its place on this machine. */
export function foldersIn(parent: string): Record<string, string> {
  return Object.fromEntries([...WRITABLE, STATE].map((path) => [path, join(parent, basename(path))]));
}

/** `owner` is the user that commands run as, if not the server's. */
export function giveTo(owner: number | undefined, path: string): void {
  if (owner !== undefined) lchownSync(path, owner, owner);
}

export async function makeFolders(
  parent: string,
  owner?: number,
): Promise<Pick<Sandbox, "isNew" | "diskId" | "diskSpace">> {
  // Commands could not write to a copy that another kind of sandbox made as another user. The store has its files.
  const maker = statSync(join(parent, basename(WORKSPACE)), { throwIfNoEntry: false })?.uid;
  if (process.getuid?.() === 0 && maker !== undefined && maker !== (owner ?? 0)) await removeTree(parent);
  const isNew = mkdirSync(parent, { recursive: true, mode: 0o700 }) !== undefined;
  for (const folder of Object.values(foldersIn(parent)))
    if (mkdirSync(folder, { recursive: true, mode: 0o700 })) giveTo(owner, folder);
  const { ino, birthtimeMs } = statSync(parent);
  return { isNew, diskId: `${ino} ${birthtimeMs}`, diskSpace: () => diskSpace(parent) };
}

/** Whether /workspace and /memories hold nothing. A command cannot put a link in their place, since they are mounts. */
export function isEmpty(parent: string): boolean {
  try {
    return [WORKSPACE, MEMORIES].every((path) => {
      const folder = opendirSync(join(parent, basename(path)), { bufferSize: 1 });
      const first = folder.readSync();
      folder.closeSync();
      return first === null;
    });
  } catch {
    return false;
  }
}

export function localSandboxes(dataDir: string): Pick<Provider, "isLocal" | "list" | "remove"> {
  const root = dirname(threadFolder(dataDir, "id"));
  return {
    isLocal: true,
    async *list() {
      for (const id of existsSync(root) ? await readdir(root) : []) {
        const found = await stat(join(root, id)).catch(() => undefined);
        if (found) yield { id, usedMs: found.mtimeMs };
      }
    },
    remove: (id) => removeTree(threadFolder(dataDir, id)),
  };
}
