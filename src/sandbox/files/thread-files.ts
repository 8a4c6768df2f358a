import { posix } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { hasRoom, noRoom } from "../../db/disk-space.ts";
import { chunks } from "../../db/chunks.ts";
import { messageOf, notFound, SkillhostError } from "../../errors/skillhost-error.ts";
import type { Computer } from "../computer.ts";
import { invalidPath } from "../errors.ts";
import { type Bytes, type Entry, type FileContent, MB, type SandboxFiles, type SandboxOptions } from "../provider.ts";
import { VENDOR_FOLDERS, WORKSPACE } from "../provider.ts";
import { stage } from "../workspace/blobs.ts";
import { bytesOf, canonicalName } from "../workspace/names.ts";
import { type Change, MAX_PATH_BYTES, type Stored } from "../workspace/store.ts";
import { isInUnsavedFolder } from "../workspace/unsaved.ts";
import { isUnder, plainPath, writableRootOf } from "./paths.ts";

const MAX_LINKS = 16;
const MAX_NAME_BYTES = 255;

/**
 * A thread's files for the file tools, uploads and downloads. Paths are absolute and normalised. A missing path is a
 * SkillhostError with status 404, and any other fault of the path has status 400.
 */
export interface ThreadFiles {
  read(path: string): Promise<{ content: Readable; size: number }>;
  /** Reads files that `list` gave. One that has gone meanwhile is left out. */
  readAll(files: Entry[]): AsyncIterable<FileContent>;
  /** Makes the folders above it. If `content` fails, what was at `path` stays. */
  write(path: string, content: AsyncIterable<Buffer> | Buffer): Promise<Entry>;
  /** No link in the folder is followed. A file lists as itself. */
  list(path: string, deep: boolean): Promise<Entry[]>;
  /** A file, or a folder with all that it holds. */
  remove(path: string): Promise<void>;
}

interface Location {
  /** With no link in it. */
  path: string;
  entry: Stored | undefined;
  missingFolders: string[];
}

/** /workspace is served from the store, with no sandbox. Only what is never stored is asked of the sandbox. */
export function threadFiles(computer: Computer, { db, dataDir, config }: SandboxOptions): ThreadFiles {
  const { store } = computer;

  const inSandbox = <T>(work: (files: SandboxFiles) => Promise<T>): Promise<T> =>
    computer.work(undefined, async ({ sandbox, copy, inOrder }) => {
      await inOrder(() => copy.restore());
      return work(sandbox.files);
    });

  /** The sandbox stays open until the last file has been read. */
  async function* readInSandbox(paths: string[]): AsyncGenerator<FileContent> {
    let finish = (): void => {};
    const finished = new Promise<void>((resolve) => (finish = resolve));
    try {
      const files = await new Promise<SandboxFiles>((resolve, reject) => {
        inSandbox((given) => (resolve(given), finished)).catch(reject);
      });
      yield* files.read(paths, { followLinks: true });
    } finally {
      finish();
    }
  }

  /** Follows links as a command would, while they stay in /workspace. */
  async function locate(asked: string, follow: boolean, path = canonicalName(asked), links = 0): Promise<Location> {
    const isTooLong = path.split("/").some((name) => bytesOf(name).length > MAX_NAME_BYTES);
    if (isTooLong || Buffer.byteLength(path) > MAX_PATH_BYTES) throw invalidPath(asked, "has too long a name");
    if (links === 0 && writableRootOf(asked) !== WORKSPACE) return { path, entry: undefined, missingFolders: [] };
    if (!isUnder(path, WORKSPACE)) throw invalidPath(asked, `goes through a link that leaves ${WORKSPACE}`);
    if (links > MAX_LINKS) throw invalidPath(asked, "goes through too many links");
    const location: Location = { path: WORKSPACE, entry: undefined, missingFolders: [] };
    const names = path.split("/").slice(2);
    for (const [index, name] of names.entries()) {
      if (location.entry && location.entry.kind !== "directory")
        throw invalidPath(asked, "goes through something that is not a folder");
      if (index > 0 && !location.entry) location.missingFolders.push(location.path);
      const spellings = spellingsOf(name).map((one) => `${location.path}/${one}`);
      const found = await store.at(spellings);
      const entry = found.find((one) => one.path === spellings[0]) ?? found[0];
      if (entry?.kind === "symlink" && (follow || index < names.length - 1)) {
        const target = posix.resolve(location.path, entry.target ?? "", ...names.slice(index + 1));
        return locate(asked, follow, plainPath(target), links + 1);
      }
      Object.assign(location, { entry, path: entry?.path ?? spellings[0] });
    }
    return location;
  }

  async function current(asked: string, follow = true): Promise<Location> {
    await computer.refresh("save", canonicalName(asked));
    return locate(asked, follow);
  }

  const isStored = (path: string): boolean => isUnder(path, WORKSPACE) && !isInUnsavedFolder(path);
  const isFolder = ({ path, entry }: Location): boolean => entry?.kind === "directory" || path === writableRootOf(path);

  async function commit(changes: Change[]): Promise<void> {
    for (const some of chunks(changes)) await store.commit(some);
    await computer.refresh("restore");
  }

  async function* withinRoom(room: number, content: Bytes): AsyncGenerator<Buffer> {
    let unchecked = Infinity;
    for await (const piece of content) {
      if ((room -= piece.length) < 0)
        throw new SkillhostError(
          413,
          "workspace_full",
          `The workspace would pass ${config.disk_mb} MB (sandbox.disk_mb).`,
        );
      if ((unchecked += piece.length) > MB) {
        if (!(await hasRoom(dataDir, piece.length))) throw noRoom();
        unchecked = 0;
      }
      yield piece;
    }
  }

  return {
    async read(asked) {
      const location = await current(asked);
      const { path, entry } = location;
      if (isFolder(location)) throw invalidPath(asked, "is a folder");
      const files = isStored(path) ? undefined : readInSandbox(spellingsOf(path));
      const { value: file } = (await files?.next()) ?? {};
      const streamOf = (content: AsyncIterable<Buffer>): Readable =>
        Readable.from(content, { objectMode: false }).once("close", () => void files?.return(undefined));
      if (file) return { content: streamOf(file.content), size: file.size };
      if (entry && !files) return { content: streamOf(store.content(entry)), size: entry.size };
      if (files && (await inSandbox((all) => all.list(path, false)))) throw invalidPath(asked, "is not a regular file");
      throw notFound(asked);
    },

    async *readAll(files) {
      const others: string[] = [];
      for (const file of files) {
        if (isStoredEntry(file)) yield { ...file, content: store.content(file) };
        else others.push(file.path);
      }
      if (others.length > 0) yield* readInSandbox(others);
    },

    async write(asked, given) {
      // The store wins every conflict, so a write need not wait for another server.
      const location = await (computer.isOpen ? current(asked) : locate(asked, true));
      const { path, entry, missingFolders } = location;
      if (isFolder(location)) throw invalidPath(asked, "is a folder");
      const file = { path, kind: "file", mode: entry?.mode ?? 0o644, modifiedMs: Date.now() } as const;
      if (!isUnder(path, WORKSPACE)) {
        const bytes = Buffer.isBuffer(given) ? given : await buffer(given);
        if (!(await hasRoom(dataDir, bytes.length))) throw noRoom();
        return inSandbox(async (files) => {
          const [before] = (await files.list(path, false)) ?? [];
          const written = { ...file, size: bytes.length, mode: before?.path === path ? before.mode : file.mode };
          await files
            .write([], [written], () => [bytes])
            .catch((error: unknown) => {
              throw invalidPath(asked, `could not be written: ${messageOf(error)}`);
            });
          return written;
        });
      }
      const room = config.disk_mb * MB - (await store.size()) + (entry?.size ?? 0);
      const content = await stage(db, withinRoom(room, Buffer.isBuffer(given) ? [given] : given));
      const written = { ...file, size: content.size };
      const folders = new Set([...missingFolders, ...(await wantedOutputs(content.bytes))]);
      const made = Array.from(folders, (folder): Change => ({
        ...file,
        path: folder,
        kind: "directory",
        mode: 0o755,
        size: 0,
      }));
      await commit([...made.filter((folder) => folder.path !== path), { ...written, content }]);
      return written;
    },

    async list(asked, deep) {
      const location = await current(asked);
      const { path, entry } = location;
      const found = !isStored(`${path}/`)
        ? await inSandbox((files) => files.list(path, deep))
        : isFolder(location)
          ? await store.under(path, { deep })
          : entry && [entry];
      if (!found) throw notFound(asked);
      return found;
    },

    async remove(asked) {
      const { path, entry } = await current(asked, false);
      if (path === writableRootOf(path)) throw invalidPath(asked, "cannot be deleted");
      if (entry) {
        const inside = await store.under(path, { deep: true });
        return commit([...inside.reverse(), entry].map((one) => ({ path: one.path, kind: "removed" })));
      }
      if (isStored(path) || !(await inSandbox((files) => files.list(path, false)))) throw notFound(asked);
      await inSandbox((files) => files.write([path], [], () => []));
    },
  };

  /** The folder for outputs exists only in threads that speak of it, so that a new workspace is empty. */
  async function wantedOutputs(bytes: Buffer | undefined): Promise<string[]> {
    const link = "/mnt/user-data/outputs";
    return bytes?.includes(link) && (await store.at([VENDOR_FOLDERS[link]])).length === 0 ? [VENDOR_FOLDERS[link]] : [];
  }
}

/** macOS spells accents apart from their letters. */
function spellingsOf(name: string): string[] {
  return [...new Set([name, name.normalize("NFC"), name.normalize("NFD")])];
}

function isStoredEntry(entry: Entry): entry is Stored {
  return "blobId" in entry;
}
