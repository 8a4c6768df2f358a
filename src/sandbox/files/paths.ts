import { posix } from "node:path";
import { installedPath } from "../../skills/paths.ts";
import { invalidPath } from "../errors.ts";
import { HOME, VENDOR_FOLDERS, WORKSPACE, WRITABLE } from "../provider.ts";

export function isUnder(path: string, folder: string): boolean {
  return path === folder || path.startsWith(`${folder}/`);
}

/** The folders above an absolute path, nearest first, without the root. */
export function foldersAbove(path: string): string[] {
  const folders: string[] = [];
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) folders.push(path.slice(0, end));
  return folders;
}

/** Absolute and normalised, with `~` as the home folder and other runtimes' folders as the ones that they lead to. */
export function plainPath(path: string): string {
  const plain = posix.resolve(WORKSPACE, path.replace(/^~(?=\/|$)/, HOME)).replace(/^\/~(?=\/|$)/, HOME);
  const vendors = Object.entries(VENDOR_FOLDERS).find(([link]) => isUnder(plain, link));
  return vendors ? vendors[1] + plain.slice(vendors[0].length) : (installedPath(plain, [HOME]) ?? plain);
}

export function writableRootOf(path: string): string {
  const root = WRITABLE.find((folder) => isUnder(path, folder));
  if (root && !path.includes("\0")) return root;
  throw invalidPath(path, `is not a path in ${WORKSPACE}, /tmp or the home folder`);
}

/** The absolute path of a file that a client names relative to /workspace. */
export function workspacePath(relative: string): string {
  const path = posix.resolve(WORKSPACE, relative);
  if (path.startsWith(`${WORKSPACE}/`) && !path.includes("\0")) return path;
  throw invalidPath(JSON.stringify(relative), "is not a file's path in the workspace");
}
