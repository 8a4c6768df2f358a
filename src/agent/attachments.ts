import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import type { WorkspaceFile } from "../events/run-result.ts";
import type { ThreadSandbox } from "../sandbox/thread-sandbox.ts";
import { ancestorsOf, tidyPath } from "../skills/paths.ts";
import type { Attachment } from "./turn.ts";

/** A name may have 255 bytes, and a character takes up to four. */
const LONGEST_STEM = 50;

export interface StoredAttachment extends Attachment {
  /** Its path differs from `name` where another file had that. */
  file: WorkspaceFile;
}

/**
 * A name as a model would type it. Windows writes backslashes, drives and invisible direction marks. macOS writes
 * decomposed accents, and a narrow space in the name of each screenshot.
 */
export function attachmentName(given: string): string {
  const name = given
    .replace(/[\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, "")
    .replace(/[\u00a0\u202f]/g, " ")
    .normalize();
  const path = tidyPath(name);
  return /^([a-z]:[\\/]|\\\\)/i.test(name) ? path.slice(path.lastIndexOf("/") + 1) : path;
}

/** The name for a file whose own is taken. The same file always gets the same one, as when a history is sent again. */
export function nameApart(path: string, content: Buffer): string {
  const start = path.lastIndexOf("/") + 1;
  const name = path.slice(start);
  const extension = /(?<=.)(\.tar)?\.\w{1,16}$/s.exec(name)?.[0] ?? "";
  const stem = name.slice(0, name.length - extension.length);
  const short = Buffer.byteLength(name) > 240 ? Array.from(stem).slice(0, LONGEST_STEM).join("") : stem;
  const mark = createHash("sha256").update(path).update(content).digest("hex").slice(0, 8);
  return `${path.slice(0, start)}${short}-${mark}${extension}`;
}

/** Puts attachments in the workspace, and never in another file's place. The same file sent twice is stored once. */
export async function storeAttachments(sandbox: ThreadSandbox, attachments: Attachment[]): Promise<StoredAttachment[]> {
  if (attachments.length === 0) return [];
  const files = new Map<string, WorkspaceFile>();
  const folders = new Set<string>();
  function add(file: WorkspaceFile): WorkspaceFile {
    files.set(keyOf(file.path), file);
    for (const folder of ancestorsOf(keyOf(file.path))) folders.add(folder);
    return file;
  }
  for (const file of await sandbox.list()) add(file);

  async function store(path: string, content: Buffer): Promise<WorkspaceFile> {
    const inTheWay = ancestorsOf(path).find((folder) => files.has(keyOf(folder)));
    if (inTheWay) return store(nameApart(inTheWay, content) + path.slice(inTheWay.length), content);
    const there = files.get(keyOf(path));
    if (!there && !folders.has(keyOf(path))) return add(await sandbox.upload(path, content));
    const isSame =
      there?.size === content.length && content.equals(await buffer((await sandbox.download(there.path)).content));
    return isSame ? there : store(nameApart(path, content), content);
  }

  const stored: StoredAttachment[] = [];
  for (const { name: given, content } of attachments) {
    const name = attachmentName(given);
    stored.push({ name, content, file: await store(name, content) });
  }
  return stored;
}

/** The workspace may be on a disk that ignores case, or be downloaded to one. */
function keyOf(path: string): string {
  return path.normalize().toLowerCase();
}
