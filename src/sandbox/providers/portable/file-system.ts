import { posix } from "node:path";
import { type FileContent, type IFileSystem, InMemoryFs, MountableFs, ReadWriteFs } from "just-bash";
import { isUnder } from "../../files/paths.ts";
import { HOME, MB, VENDOR_FOLDERS, WRITABLE } from "../../provider.ts";
import type { Launch } from "./run-in-child.ts";

/** For each method that changes something, which of its arguments name what it changes. */
const CHANGES: Partial<Record<string | symbol, number[]>> = {
  writeFile: [0],
  appendFile: [0],
  createExclusive: [0],
  mkdir: [0],
  rm: [0],
  chmod: [0],
  utimes: [0],
  cp: [1],
  mv: [0, 1],
  link: [0, 1],
  symlink: [1],
} satisfies Partial<Record<keyof IFileSystem, number[]>>;

/** The thread's folders and the job's mounts, at their paths. Real links are never made or followed. */
export function createFileSystem({ job, writable, config }: Launch, refusals: Set<string>): IFileSystem {
  const maxBytes = Math.floor(config.max_file_mb * MB);
  const onDisk = (root: string): IFileSystem => new ReadWriteFs({ root, maxFileReadSize: 0, maxCopySize: maxBytes });
  const base = new InMemoryFs();
  // Python links only the folders that it finds at the root.
  for (const folder of ["/skills", ...Object.keys(VENDOR_FOLDERS)]) base.mkdirSync(folder, { recursive: true });
  const fs = new MountableFs({ base });
  for (const { path, folder } of job.mounts) fs.mount(path, onDisk(folder));
  for (const [path, folder] of Object.entries(writable)) fs.mount(path, onDisk(folder));

  const links = [
    ...job.aliases.map((alias) => [posix.resolve(HOME, alias), "/skills"] as const),
    ...Object.entries(VENDOR_FOLDERS),
  ];
  function unalias(given: string): string {
    const path = posix.resolve("/", given);
    const link = links.find(([from]) => isUnder(path, from));
    return link ? link[1] + path.slice(link[0].length) : path;
  }

  function failure(code: string, reason: string, path: string): Error {
    const message = `${code}: ${reason} '${path}'`;
    refusals.add(message);
    return Object.assign(new Error(message), { code });
  }

  async function check(method: string | symbol, args: unknown[]): Promise<void> {
    for (const path of (CHANGES[method] ?? []).map((index) => String(args[index]))) {
      if (method === "mkdir" && (await fs.exists(path))) return;
      if (![...WRITABLE, "/dev"].some((root) => isUnder(path, root))) {
        // Python's side knows an error only by such words as "permission".
        throw failure("EROFS", "Read-only file system, no permission to change", path);
      }
      if (method !== "writeFile" && method !== "appendFile") continue;
      const before = method === "appendFile" && (await fs.exists(path)) ? (await fs.stat(path)).size : 0;
      // Both methods take the content second.
      if (before + (args[1] as FileContent).length > maxBytes) throw failure("EFBIG", "File too large", path);
    }
  }

  const isEmptyFolder = (path: string): Promise<boolean> =>
    fs.readdir(path).then(
      (names) => names.length === 0,
      () => false,
    );

  return new Proxy(fs, {
    get(target, method) {
      const member: unknown = Reflect.get(target, method);
      if (typeof member !== "function") return member;
      if (method === "resolvePath" || method === "getAllPaths" || String(method).endsWith("Sync"))
        return member.bind(target);
      return async (...given: unknown[]) => {
        const paths = method === "cp" || method === "mv" || method === "link" || method === "symlink" ? 2 : 1;
        const args = given.map((arg, index) => (index < paths ? unalias(String(arg)) : arg));
        await check(method, args);
        // rmdir comes as an rm that is not recursive, which a folder on disk refuses.
        if (method === "rm" && (await isEmptyFolder(String(args[0])))) args[1] = { recursive: true };
        return member.apply(target, args);
      };
    },
  });
}
