import * as fs from "node:fs";
import { unlink } from "node:fs/promises";
import { pacer } from "../../waiting/pacer.ts";

/** Linux's flag for a descriptor that only names a file, and so needs no permission on it. Node has no name for it. */
const O_PATH = 0o10000000;
/** A few small files are quickest to remove on this thread. Larger work goes to the thread pool. */
const LARGE = { bytes: 2 ** 20, entries: 32 };

/**
 * Unlike fs.rm, it removes folders that a command made unwritable, and a command that is still running on another
 * replica cannot lead it out by swapping a folder for a link. Elsewhere than on Linux, no command can make links.
 */
export async function removeTree(path: string | Buffer, pace = pacer(), isOneOfMany = false): Promise<void> {
  const stat = fs.lstatSync(path, { throwIfNoEntry: false });
  if (!stat) return;
  await pace();
  if (!stat.isDirectory()) return isOneOfMany || stat.size > LARGE.bytes ? unlink(path) : fs.unlinkSync(path);
  const flags = O_PATH | fs.constants.O_DIRECTORY | fs.constants.O_NOFOLLOW;
  const fd = process.platform === "linux" ? fs.openSync(path, flags) : undefined;
  try {
    const folder = fd === undefined ? path.toString() : `/proc/self/fd/${fd}`;
    if ((stat.mode & 0o700) !== 0o700) fs.chmodSync(folder, 0o700);
    const names = fs.readdirSync(folder, "buffer");
    for (const name of names)
      await removeTree(
        Buffer.concat([Buffer.from(`${folder}/`), name]),
        pace,
        isOneOfMany || names.length > LARGE.entries,
      );
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
  fs.rmdirSync(path);
}
