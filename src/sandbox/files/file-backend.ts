import { posix } from "node:path";
import { buffer } from "node:stream/consumers";
import type { BackendProtocolV2, FileInfo, GrepMatch, ReadResult } from "deepagents";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { decodeText, encodeLike } from "../../text/decode-text.ts";
import { byPath } from "../../text/order.ts";
import { firstFew } from "../../text/shorten.ts";
import { pacer } from "../../waiting/pacer.ts";
import { type Entry, MB, WORKSPACE } from "../provider.ts";
import { isDependencyFolder } from "../workspace/unsaved.ts";
import { mediaTypeOf } from "./media-type.ts";
import { plainPath, writableRootOf } from "./paths.ts";
import type { ThreadFiles } from "./thread-files.ts";

const MAX_READ_BYTES = 32 * MB;
const MAX_MATCHES = 1000;
const MAX_REPLACEMENTS = 100_000;
const MAX_SEARCHED_BYTES = 256 * MB;

/** The model's file tools, on the folders that commands can write. `wrote` hears of each file that they write. */
export function fileBackend(
  files: ThreadFiles,
  wrote: (file: Entry) => void,
  mask: (text: string) => string,
): BackendProtocolV2 {
  async function bytesOf(path: string): Promise<Buffer> {
    const { content, size } = await files.read(path);
    if (size <= MAX_READ_BYTES) return buffer(content);
    content.destroy();
    throw refusal(`${path} is too large for the file tools (${size} bytes). Use a command such as head or sed.`);
  }

  async function contentOf(path: string): Promise<{ content: string | Uint8Array; mimeType: string }> {
    const [bytes, mimeType] = [await bytesOf(path), mediaTypeOf(path)];
    return mimeType ? { content: bytes, mimeType } : { content: mask(textOf(path, bytes)), mimeType: "text/plain" };
  }

  /** What under `base` matches, by its path from `base` or its whole path, and the folders and links left unsearched. */
  async function find(base: string, pattern: string): Promise<{ found: Entry[]; skipped: string[] }> {
    const matches = (await import("../../text/glob.ts")).globMatcher(pattern);
    const folder = base === "/" ? WORKSPACE : base;
    const spellings = (path: string): string[] => [
      path,
      path.slice(1),
      path.slice(folder.length + 1) || posix.basename(path),
    ];
    const entries = await files.list(checked(folder), true);
    const pace = pacer();
    const found: Entry[] = [];
    for (const entry of entries) {
      if (spellings(entry.path).some((path) => matches(path))) found.push(entry);
      await pace();
    }
    const isSkipped = (entry: Entry): boolean =>
      entry.kind === "symlink" || (entry.kind === "directory" && "blobId" in entry && isDependencyFolder(entry.path));
    return { found: found.sort(byPath), skipped: entries.filter(isSkipped).map(({ path }) => path) };
  }

  const save = async (path: string, bytes: Buffer): Promise<void> => wrote(await files.write(path, bytes));

  return {
    ls: (path) =>
      attempt(async () => {
        if (plainPath(path) === "/")
          return { files: ["/tmp/", `${WORKSPACE}/`].map((root) => ({ path: root, is_dir: true })) };
        return { files: (await files.list(checked(path), false)).toSorted(byPath).map(infoOf) };
      }),

    read: (path, offset = 0, limit = 500) =>
      attempt(async () => {
        const { content, mimeType } = await contentOf(checked(path));
        return { mimeType, ...(typeof content === "string" ? page(content, offset, limit) : { content }) };
      }),

    readRaw: (path) =>
      attempt(async () => ({ data: { ...(await contentOf(checked(path))), created_at: "", modified_at: "" } })),

    write: (path, content) =>
      attempt(async () => {
        await save(checked(path), Buffer.from(content));
        return { path, filesUpdate: null };
      }),

    edit: (path, old, replacement, replaceAll = false) =>
      attempt(async () => {
        const bytes = await bytesOf(checked(path));
        const text = textOf(path, bytes);
        if (old === "" && text !== "") throw refusal("The text to replace is empty.");
        // A model writes plain line ends, whatever the file has.
        const asInFile = (part: string): string =>
          text.includes("\r\n") && !text.includes(old) ? part.replace(/\r?\n/g, "\r\n") : part;
        // Were it to match the real text, an edit could test guesses at a secret.
        if (mask(text) !== text) throw refusal(`${path} holds a secret, so only a command can change it.`);
        const parts = text === "" && old === "" ? ["", ""] : text.split(asInFile(old), MAX_REPLACEMENTS + 2);
        const occurrences = parts.length - 1;
        if (occurrences < 1) throw refusal(`The text to replace was not found in ${path}.`);
        if (occurrences > MAX_REPLACEMENTS)
          throw refusal(`The text occurs over ${MAX_REPLACEMENTS} times in ${path}. Use a command such as sed.`);
        if (occurrences > 1 && !replaceAll) {
          throw refusal(
            `The text to replace occurs ${occurrences} times in ${path}. Give more of it, or set replace_all.`,
          );
        }
        await save(checked(path), encodeLike(bytes, parts.join(asInFile(replacement))));
        return { path, occurrences, filesUpdate: null };
      }),

    delete: (path) =>
      attempt(async () => {
        await files.remove(checked(path));
        return { path, filesUpdate: null };
      }),

    glob: (pattern, path = "/") =>
      attempt(async () => {
        const { found, skipped } = await find(plainPath(path), pattern);
        if (found.length === 0)
          refuseIfAny(skipped, "They are links or installed packages: give one as the path to search it");
        return { files: found.slice(0, MAX_MATCHES).map(infoOf), truncated: found.length > MAX_MATCHES };
      }),

    grep: (pattern, path, glob, maxCount) =>
      attempt(async () => {
        const { found, skipped } = await find(plainPath(path ?? "/"), glob?.includes("/") ? glob : `**/${glob || "*"}`);
        const unread = [...skipped, ...found.flatMap((file) => (file.size > MAX_READ_BYTES ? file.path : []))];
        const wanted = pattern.normalize();
        const pace = pacer();
        const matches: GrepMatch[] = [];
        let room = MAX_SEARCHED_BYTES;
        for await (const file of files.readAll(
          found.filter(({ kind, size }) => kind === "file" && size <= MAX_READ_BYTES),
        )) {
          if ((room -= file.size) < 0 && matches.length > 0) return { matches, truncated: true };
          if (room < 0)
            throw refusal("The first 256 MB have no match. Narrow the search, or use a command such as rg.");
          const bytes = await buffer(file.content);
          const decoded = decodeText(bytes);
          // Text in a legacy encoding still shows its ASCII, but nothing else can be ruled out.
          const isLegacy = decoded === undefined && !bytes.includes(0);
          if (decoded === undefined && (!isLegacy || /\P{ASCII}/u.test(wanted))) unread.push(file.path);
          const text = mask(decoded ?? (isLegacy ? bytes.toString() : "")).normalize();
          for (const match of linesWith(wanted, text)) {
            if (matches.length >= (maxCount ?? MAX_MATCHES)) return { matches, truncated: true };
            matches.push({ path: file.path, ...match });
          }
          await pace();
        }
        if (matches.length === 0)
          refuseIfAny(unread, "They are links, installed packages, very large, or not Unicode text, so use a command");
        return { matches };
      }),
  };
}

/** "No matches" must never be false. */
function refuseIfAny(unsearched: string[], advice: string): void {
  if (unsearched.length > 0)
    throw refusal(`Nothing matched, but these were not searched: ${firstFew(unsearched)}. ${advice}.`);
}

function textOf(path: string, bytes: Buffer): string {
  const text = decodeText(bytes);
  if (text !== undefined) return text;
  throw refusal(`${path} is binary, or text in another encoding than UTF-8 or UTF-16. Use a command such as iconv.`);
}

function checked(path: string): string {
  writableRootOf(plainPath(path));
  return plainPath(path);
}

function refusal(message: string): SkillhostError {
  return new SkillhostError(400, "invalid_file", message);
}

/** The protocol returns a path's faults to the model instead of throwing them. */
async function attempt<T>(work: () => Promise<T>): Promise<T | { error: string }> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof SkillhostError) return { error: error.message };
    throw error;
  }
}

/** Where the line starts that is `count` below the one at `from`, and how many lines there were if the text ends first. */
function skipLines(text: string, from: number, count: number, end = text.length): { at: number; lines: number } {
  let [at, lines] = [from, 0];
  for (; lines < count && at < end; lines++) at = text.indexOf("\n", at) + 1 || text.length + 1;
  return { at, lines };
}

/** A large file is never split into all of its lines, which would hold the server's thread. */
function page(text: string, offset: number, limit: number): ReadResult {
  const start = skipLines(text, 0, Math.floor(offset));
  const end = skipLines(text, start.at, Math.floor(limit));
  if (end.lines === 0) return { content: "" };
  const endLine = start.lines + end.lines;
  const totalLines = endLine + skipLines(text, end.at, Infinity).lines;
  const content = text.slice(start.at, end.at === text.length && end.lines < limit ? end.at : end.at - 1);
  return {
    content,
    totalLines,
    startLine: start.lines + 1,
    endLine,
    ...(endLine < totalLines && { nextOffset: endLine }),
  };
}

function* linesWith(wanted: string, text: string): Generator<Omit<GrepMatch, "path">> {
  for (let from = 0, line = 0, found; from < text.length && (found = text.indexOf(wanted, from)) >= 0;) {
    const { at, lines } = skipLines(text, from, Infinity, found + 1);
    const match = text.slice(found === 0 ? 0 : text.lastIndexOf("\n", found - 1) + 1, at - 1);
    [from, line] = [at, line + lines];
    if (match.includes(wanted)) yield { line, text: match };
  }
}

function infoOf({ path, kind, size, modifiedMs }: Entry): FileInfo {
  const folder = kind === "directory";
  return { path: folder ? `${path}/` : path, is_dir: folder, size, modified_at: new Date(modifiedMs).toISOString() };
}
