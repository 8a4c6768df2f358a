import { createReadStream, createWriteStream } from "node:fs";
import { chmod, lstat, mkdir, readdir, readlink, realpath, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { SkillhostError } from "../../../errors/skillhost-error.ts";
import type { Bytes, Entry } from "../../provider.ts";
import { archiveOf } from "../../workspace/shell-files.ts";

/** A tar archive of the server's folders or files, each under the path that it is listed by. No link in them is followed. */
export async function* packFolders(folders: [path: string, folder: string][]): AsyncGenerator<Buffer> {
  const sources = new Map<Entry, string>();
  async function add(path: string, source: string): Promise<void> {
    const stats = await lstat(source);
    const entry = { path, mode: (stats.mode & 0o755) | 0o444, size: 0, modifiedMs: stats.mtimeMs };
    if (stats.isFile()) sources.set({ ...entry, kind: "file", size: stats.size }, source);
    if (stats.isSymbolicLink()) sources.set({ ...entry, kind: "symlink", target: await readlink(source) }, source);
    if (!stats.isDirectory()) return;
    sources.set({ ...entry, kind: "directory", mode: 0o755 }, source);
    for (const name of await readdir(source)) await add(`${path}/${name}`, join(source, name));
  }
  for (const [path, folder] of folders) await add(path, await realpath(folder));
  yield* archiveOf([...sources.keys()], (entry) => createReadStream(sources.get(entry)!));
}

/** Unpacks what a sandbox sent into an empty folder. Links are made last, so that nothing is written through one. */
export async function unpackFolder(archive: Bytes, folder: string, maxBytes: number): Promise<void> {
  const entries = (await import("tar-stream")).extract();
  const reading = pipeline(archive, entries);
  reading.catch(() => {});
  const [links, folders] = [new Map<string, string>(), new Set([folder])];
  let room = maxBytes;
  async function makeFolder(path: string): Promise<void> {
    if (folders.has(path)) return;
    await makeFolder(dirname(path));
    await mkdir(path);
    await chmod(path, 0o755);
    folders.add(path);
  }
  for await (const entry of entries) {
    const { name, type, mode, size, linkname } = entry.header;
    if (name.split("/").includes("..")) throw refusal(`${name} lies outside their folder`);
    if ((room -= Math.max(size, 512)) < 0) throw refusal("they are larger than sandbox.disk_mb");
    const path = join(folder, name).replace(/\/$/, "");
    if (type === "directory" || path !== folder) await makeFolder(type === "directory" ? path : dirname(path));
    if (type === "symlink") links.set(path, linkname ?? "");
    if (type === "file") {
      await pipeline(entry, createWriteStream(path, { flags: "wx" }));
      await chmod(path, mode & 0o100 ? 0o755 : 0o644);
    } else entry.resume();
  }
  await reading;
  for (const [path, target] of links) await symlink(target, path);
}

function refusal(reason: string): SkillhostError {
  return new SkillhostError(502, "install_failed", `The installed packages were not taken: ${reason}.`);
}
