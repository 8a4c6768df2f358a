import { posix } from "node:path";
import {
  type FileInfo,
  type GlobResult,
  type GrepMatch,
  type GrepResult,
  type LsResult,
  type ReadRawResult,
  type ReadResult,
  StoreBackend,
} from "deepagents";
import mime from "mime";
import { nearestPath } from "../skills/near-path.ts";
import { ancestorsOf } from "../skills/paths.ts";
import { decodeText } from "../text/decode-text.ts";
import { globMatcher } from "../text/glob.ts";

/** More would be cut from the tool's result anyway. */
const MAX_RESULTS = 2000;
const UNKNOWN_ENCODING = "is not UTF-8, or UTF-16 with a byte order mark";
const CONVERT = "Convert it with a command such as iconv";

export interface StoredFile {
  /** From the folder's root, with a slash at its start. */
  path: string;
  size: number;
  bytes?: Buffer | undefined;
}

export interface Walk {
  /** Files are wanted only at or under this path. */
  under: string;
  /** A glob, from the root, that the first part of each wanted path matches. */
  first?: string | undefined;
  wanted: (path: string) => boolean;
  withBytes?: boolean;
}

/**
 * The reading file tools, on a folder that lives in the database. A name is the same with composed and decomposed
 * accents, and a search says so where it could not look.
 */
export abstract class FolderBackend extends StoreBackend {
  /** Where it is mounted, with a slash at its end. The route is taken off a call's path, but not off its pattern. */
  protected readonly folder: string;

  constructor(folder: string) {
    super();
    this.folder = folder;
  }

  /** The file at this path. */
  protected abstract find(path: string): Promise<(StoredFile & { bytes: Buffer }) | undefined>;

  /** The files that `wanted` accepts, in order. `under` and `first` only spare it work. */
  protected abstract walk(walk: Walk): AsyncIterable<StoredFile>;

  override async ls(path: string): Promise<LsResult> {
    const children = new Map<string, FileInfo>();
    for await (const file of this.filesUnder(path)) {
      const parts = file.path.split("/");
      const depth = partsOf(path).length + 2;
      const child = parts.length > depth ? { path: `${parts.slice(0, depth).join("/")}/`, is_dir: true } : infoOf(file);
      children.set(child.path, child);
    }
    return children.size > 0 || partsOf(path).length === 0 ? { files: [...children.values()] } : this.missing(path);
  }

  override async readRaw(path: string): Promise<ReadRawResult> {
    const file = await this.find(path);
    if (!file) return this.missing(path);
    const content = isBinary(file.path, file.bytes) ? file.bytes : decodeText(file.bytes);
    if (content === undefined) return { error: `${this.absolute(path)} ${UNKNOWN_ENCODING}. ${CONVERT}.` };
    // With no type given, deepagents takes a binary file's from its extension.
    const mimeType = typeof content === "string" ? "text/plain" : "";
    return { data: { content, mimeType, created_at: "", modified_at: "" } };
  }

  /** Most of such a file is often plain ASCII, which is worth more to a model than a refusal. */
  override async read(path: string, offset = 0, limit = 500): Promise<ReadResult> {
    const result = await super.read(path, offset, limit);
    const bytes = result.error?.includes(UNKNOWN_ENCODING) && (await this.find(path))?.bytes;
    if (!bytes) return result;
    const lines = bytes
      .toString()
      .replaceAll("\0", "")
      .split("\n", offset + limit);
    return {
      error: `${result.error} With \uFFFD for what cannot be read, it has:\n${lines.slice(offset).join("\n").slice(0, 40_000)}`,
    };
  }

  override async glob(pattern: string, path = "/"): Promise<GlobResult> {
    const files: FileInfo[] = [];
    for await (const file of this.filesUnder(pattern.startsWith(this.folder) ? "/" : path, pattern)) {
      if (files.length === MAX_RESULTS) return { files, truncated: true };
      files.push(infoOf(file));
    }
    return files.length > 0 || (await this.exists(path)) ? { files } : this.missing(path);
  }

  override async grep(
    pattern: string,
    path = "/",
    glob: string | null = null,
    maxCount: number | null = null,
  ): Promise<GrepResult> {
    if (pattern.includes("\n")) return { error: "grep looks within single lines, so the text may hold no line break." };
    const matches: GrepMatch[] = [];
    // As in ripgrep, a glob with no slash is for names in any folder.
    const filter = glob && !glob.includes("/") ? glob.replace(/^!?/, "$&**/") : glob || undefined;
    for await (const file of this.filesUnder(path, filter, true)) {
      for (const match of search(file, pattern.normalize())) {
        if (matches.length === (maxCount ?? MAX_RESULTS)) return { matches, truncated: true };
        matches.push(match);
      }
    }
    return matches.length > 0 || (await this.exists(path)) ? { matches } : this.missing(path);
  }

  /** The files at or under `path`. `glob` starts there, unless it spells a whole path. */
  protected filesUnder(path: string, glob?: string, withBytes = false): AsyncIterable<StoredFile> {
    const base = partsOf(path);
    const matches = globMatcher(glob ?? "**");
    const isWhole = glob !== undefined && (glob.startsWith("/") || `/${glob}`.includes(this.folder));
    const wanted = (file: string): boolean => {
      const parts = partsOf(file);
      if (base.some((part, index) => part !== parts[index])) return false;
      if (glob === undefined || matches(parts.slice(base.length).join("/") || parts.at(-1)!)) return true;
      return isWhole && (matches(this.absolute(file)) || matches(this.absolute(file).slice(1)));
    };
    const start = glob?.startsWith(this.folder) ? glob.slice(this.folder.length) : isWhole ? "" : glob;
    const first = /^(?:\.\/)*((?!\.\/)(?:[^/{(!\\*]|\*(?!\*))+)\//.exec(start ?? "")?.[1];
    return this.walk({ under: path, first, wanted, withBytes });
  }

  /** Says why there is no file at a path, where that can be told. */
  protected async missing(path: string): Promise<{ error: string }> {
    const shown = `'${this.absolute(path)}'`;
    if (await this.exists(path)) return { error: `${shown} is a folder. Use ls.` };
    const paths = new Set<string>();
    for await (const file of this.walk({
      under: `/${partsOf(path.replaceAll("\\", "/"))[0]?.toLowerCase()}`,
      wanted: () => true,
    }))
      for (const each of [file.path, ...ancestorsOf(file.path).filter(Boolean)]) paths.add(each);
    const near = nearestPath(posix.resolve("/", path), paths);
    const hint = near ? ` Did you mean ${JSON.stringify(this.absolute(near))}? Copy it exactly.` : "";
    return { error: `${shown} was not found.${hint}` };
  }

  protected absolute(path: string): string {
    return posix.join(this.folder, path);
  }

  private async exists(path: string): Promise<boolean> {
    if (partsOf(path).length === 0) return true;
    for await (const _ of this.filesUnder(path)) return true;
    return false;
  }
}

/** With composed accents. */
export function partsOf(path: string): string[] {
  return posix.resolve("/", path.normalize()).split("/").filter(Boolean);
}

function infoOf({ path, size }: StoredFile): FileInfo {
  return { path, is_dir: false, size };
}

/** Text in UTF-16 or UTF-32 has NULs too, and some PDFs have none. */
function isBinary(path: string, bytes: Buffer): boolean {
  if (/\.pdf$/i.test(path) && bytes.toString("latin1", 0, 5) === "%PDF-") return true;
  return bytes.includes(0) && !mime.getType(path)?.startsWith("text/") && decodeText(bytes) === undefined;
}

function* search({ path, bytes }: StoredFile, pattern: string): Generator<GrepMatch> {
  if (!bytes || isBinary(path, bytes)) return;
  const decoded = decodeText(bytes);
  // ASCII is the same in the older encodings that have no NULs, and nothing else can be found in them.
  if (decoded === undefined && (bytes.includes(0) || /\P{ASCII}/u.test(pattern)))
    yield { path, line: 0, text: `[Not searched: this file ${UNKNOWN_ENCODING}. ${CONVERT}.]` };
  const text = (decoded ?? bytes.toString()).normalize();
  if (!text.includes(pattern)) return;
  for (const [index, line] of text.split("\n").entries())
    if (line.includes(pattern)) yield { path, line: index + 1, text: line };
}
