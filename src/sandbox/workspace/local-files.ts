// The files of a thread whose folders are on this machine, reached without a shell. It serves only where no process
// can swap a folder for a link meanwhile: the emulator, which makes no links, and a workspace on which nothing runs.
import * as fs from "node:fs";
import { chmod, mkdir, readFile, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../../errors/skillhost-error.ts";
import { pacer } from "../../waiting/pacer.ts";
import { invalidPath } from "../errors.ts";
import { foldersAbove, writableRootOf } from "../files/paths.ts";
import { removeTree } from "../files/remove-tree.ts";
import { type Entry, MEMORIES, type SandboxFiles, STATE, WORKSPACE, WRITABLE } from "../provider.ts";
import { bytesOf, nameOf } from "./names.ts";
import { isUnsavedFolder } from "./unsaved.ts";

type Found = Entry & { changedMs: number };

/** `folders` gives the place on this machine of each of WRITABLE, and of STATE. */
export function localFiles(folders: Record<string, string>): SandboxFiles & { walk(top: string): Promise<Entry[]> } {
  function hostPath(path: string): Buffer {
    const root = writableRootOf(path);
    return Buffer.concat([Buffer.from(String(folders[root])), bytesOf(path.slice(root.length))]);
  }

  function find(path: string): Found | undefined {
    const stat = statOf(hostPath(path));
    const kind = stat?.isFile() ? "file" : stat?.isDirectory() ? "directory" : stat?.isSymbolicLink() && "symlink";
    if (!stat || !kind) return undefined;
    const needed = kind === "directory" ? 0o500 : 0o400;
    if ((stat.mode & needed) !== needed) fs.chmodSync(hostPath(path), stat.mode | needed);
    const target = kind === "symlink" ? nameOf(fs.readlinkSync(hostPath(path), "latin1")) : undefined;
    const times = { modifiedMs: Math.round(stat.mtimeMs), changedMs: stat.ctimeMs };
    return { path, kind, mode: stat.mode & 0o777, size: kind === "file" ? stat.size : 0, target, ...times };
  }

  /** Another kind of sandbox may have left links here, which could lead anywhere on this machine. */
  function isBehindLink(path: string): boolean {
    const root = writableRootOf(path);
    return foldersAbove(path).some(
      (folder) => folder.length > root.length && statOf(hostPath(folder))?.isSymbolicLink(),
    );
  }

  async function walk(top: string, descends = (_folder: string) => true): Promise<Found[]> {
    const pace = pacer();
    const found: Found[] = [];
    const waiting = find(top)?.kind === "directory" ? [top] : [];
    for (let folder; (folder = waiting.pop());) {
      for (const name of fs.readdirSync(hostPath(folder), "latin1")) {
        const entry = find(`${folder}/${nameOf(name)}`);
        if (entry) found.push(entry);
        if (entry?.kind === "directory" && descends(entry.path)) waiting.push(entry.path);
        await pace();
      }
    }
    return found;
  }

  const stampOf = ({ kind, mode, size, modifiedMs, changedMs }: Found): string =>
    kind === "directory" ? `${mode}` : `${size} ${modifiedMs} ${changedMs}`;
  const listing = (name: string): string => join(String(folders[STATE]), `${name}.json`);

  return {
    walk,

    async scan(known, next) {
      const base = known.find((name) => fs.existsSync(listing(name)));
      const inMemories = (await walk(MEMORIES)).filter(({ kind }) => kind === "file");
      const memories = new Map(inMemories.map((file) => [file.path, { size: file.size, stamp: stampOf(file) }]));
      if (!next) return { base, changed: [], removed: [], memories };
      const before = new Map<string, string>(base ? JSON.parse(await readFile(listing(base), "utf8")) : []);
      const entries = await walk(WORKSPACE, (folder) => !isUnsavedFolder(folder));
      const now = new Map(entries.map((entry) => [entry.path, stampOf(entry)]));
      const changed = entries.filter(({ path }) => before.get(path) !== now.get(path));
      const removed = [...before.keys()].filter((path) => !now.has(path));
      if (changed.length + removed.length > 0) {
        for (const name of known) if (name !== base) fs.rmSync(listing(name), { force: true });
        await mkdir(dirname(listing(next)), { recursive: true });
        await writeFile(listing(next), JSON.stringify([...now]));
      }
      return { base, changed, removed, memories };
    },

    async list(path, deep) {
      const top = isBehindLink(path) ? undefined : find(path);
      if (top?.kind !== "directory") return top?.kind === "file" ? [top] : undefined;
      return walk(path, () => deep);
    },

    async *read(paths) {
      for (const path of paths) {
        const file = isBehindLink(path) ? undefined : find(path);
        if (file?.kind === "file") yield { path, size: file.size, content: fs.createReadStream(hostPath(path)) };
      }
    },

    async write(remove, entries, contentOf) {
      for (const path of remove) if (!isBehindLink(path) && statOf(hostPath(path))) await removeTree(hostPath(path));
      // The emulator follows no link, so it needs none.
      for (const entry of entries.filter(({ kind }) => kind !== "symlink")) {
        const target = hostPath(entry.path);
        if (isBehindLink(`${entry.path}/.`)) throw invalidPath(entry.path, "goes through a link");
        await mkdir(entry.kind === "directory" ? target : hostPath(dirname(entry.path)), { recursive: true });
        if (entry.kind === "file") {
          fs.rmSync(target, { force: true });
          await writeFile(target, contentOf(entry));
          await utimes(target, entry.modifiedMs / 1000, entry.modifiedMs / 1000);
        }
        await chmod(target, entry.kind === "file" ? entry.mode : entry.mode | 0o700);
      }
    },

    async usage() {
      const all = (await Promise.all(WRITABLE.map((root) => walk(root)))).flat();
      return all.reduce((total, { size }) => total + Math.max(size, 1024), 0);
    },
  };
}

/** A path through a file, or with too long a name, names nothing. */
function statOf(path: Buffer): fs.Stats | undefined {
  try {
    return fs.lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (["ENOTDIR", "ENAMETOOLONG"].includes(codeOf(error))) return undefined;
    throw error;
  }
}
