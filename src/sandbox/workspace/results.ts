import { posix } from "node:path";
import { sql } from "kysely";
import type { WorkspaceFile } from "../../events/run-result.ts";
import { foldersAbove } from "../files/paths.ts";
import { type Entry, WORKSPACE } from "../provider.ts";
import type { WorkspaceStore } from "./store.ts";
import { UNSAVED_NAMES } from "./unsaved.ts";

const MAX_RESULTS = 100;
/** The ASCII end of a file's name, which a sentence in any script sets apart. */
const WORD = /[a-z\d]+(?:[._-]{1,9}[a-z\d]+)*/gi;
const TOOLS_FOLDERS = new Set([...UNSAVED_NAMES, ".git", ".venv"]);
const VENV_FILES = /^(pyvenv\.cfg|\.gitignore|\.lock|CACHEDIR\.TAG|bin\/((de)?activate|Activate|pip|pydoc)[^/]*)$/;

/**
 * A file by which a tool's folder is known, whatever that is called. `depth` is how far below the folder it lies.
 * `parts` matches the tool's own paths in it, and `inRoot` those in /workspace itself, where people's files are too.
 */
const MARKERS: { name: string; depth: number; parts: RegExp; inRoot?: RegExp }[] = [
  { name: "pyvenv.cfg", depth: 1, parts: /./, inRoot: VENV_FILES },
  { name: "CACHEDIR.TAG", depth: 1, parts: /./, inRoot: /^CACHEDIR\.TAG$/ },
  { name: "conda-meta/history", depth: 2, parts: /./, inRoot: /^conda-meta\// },
  // What `pip install --target` and Composer leave.
  { name: ".dist-info/RECORD", depth: 2, parts: /\/|\.(py|so|pth)$/, inRoot: /\.dist-info\// },
  { name: "composer/installed.json", depth: 2, parts: /./, inRoot: /^composer\// },
  { name: "vendor/modules.txt", depth: 1, parts: /./ },
  // An Office document that was unpacked.
  {
    name: "[Content_Types].xml",
    depth: 1,
    parts: /^(\[Content_Types\]\.xml$|(_rels|docProps|word|xl|ppt|customXml)\/)/,
  },
];

export function isInToolsFolder(path: string): boolean {
  return foldersAbove(path).some((folder) => TOOLS_FOLDERS.has(posix.basename(folder)));
}

/** Tells results from what tools make for themselves: dependencies, caches, and the parts of an unpacked document. */
async function resultFilter(store: WorkspaceStore): Promise<(path: string) => boolean> {
  const where = sql<boolean>`(${sql.join(
    MARKERS.map(({ name }) => sql`path like ${`%${name}`}`),
    sql` or `,
  )})`;
  const marked = new Map<string, Set<RegExp>>();
  for (const { path } of await store.under(WORKSPACE, { deep: true, where })) {
    const marker = MARKERS.find(({ name }) => path.endsWith(name));
    const folder = marker && foldersAbove(path)[marker.depth - 1];
    if (!marker || !folder) continue;
    marked.set(folder, (marked.get(folder) ?? new Set()).add((folder === WORKSPACE && marker.inRoot) || marker.parts));
  }
  const isPartOf = (folder: string, path: string): boolean =>
    [...(marked.get(folder) ?? [])].some((parts) => parts.test(path.slice(folder.length + 1)));
  return (path) => !isInToolsFolder(path) && !foldersAbove(path).some((folder) => isPartOf(folder, path));
}

/** The first `limit` of the paths that are results and still exist. Those that `answer` names lead, and then shallow ones. */
export async function pickResults(
  store: WorkspaceStore,
  paths: Iterable<string>,
  { answer = "", limit = MAX_RESULTS }: { answer?: string; limit?: number | undefined },
): Promise<WorkspaceFile[]> {
  const all = [...paths];
  if (all.length === 0) return [];
  const isResult = await resultFilter(store);
  const words = new Set(answer.match(WORD));
  const mayBeNamed = (path: string): boolean => {
    const last = posix.basename(path).match(WORD)?.at(-1);
    return words.size > 0 && (last === undefined || words.has(last));
  };
  const ranked = all.flatMap((path) => {
    const result = isResult(path);
    // A by-product counts only by its whole path, since many share a name such as README.md.
    const name = result ? posix.basename(path) : relativePath(path);
    const at = mayBeNamed(path) ? answer.indexOf(name) : -1;
    if (at >= 0) return { path, rank: at - answer.length };
    return result ? { path, rank: all.length > limit ? path.split("/").length : 0 } : [];
  });
  const first = ranked.sort((a, b) => a.rank - b.rank || (a.path < b.path ? -1 : 1)).slice(0, limit);
  const stored = new Map((await store.at(first.map(({ path }) => path))).map((entry) => [entry.path, entry]));
  return first.flatMap(({ path }) => {
    const entry = stored.get(path);
    return entry?.kind === "file" ? asWorkspaceFile(entry) : [];
  });
}

export function asWorkspaceFile({ path, size }: Entry): WorkspaceFile {
  return { path: relativePath(path), size };
}

function relativePath(path: string): string {
  return path.slice(WORKSPACE.length + 1);
}
