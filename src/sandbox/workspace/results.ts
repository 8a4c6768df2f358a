import { posix } from "node:path";
import { sql } from "kysely";
import type { WorkspaceFile } from "../../events/run-result.ts";
import { foldersAbove } from "../files/paths.ts";
import { type Entry, WORKSPACE } from "../provider.ts";
import type { WorkspaceStore } from "./store.ts";
import { UNSAVED_NAMES } from "./unsaved.ts";

export const MAX_RESULTS = 100;

const TOOLS_FOLDERS = new Set([...UNSAVED_NAMES, ".git", ".venv"]);
const VENV_PARTS = ["bin", "include", "lib", "lib64", "share", "etc", "pyvenv.cfg", ".lock"];
const DOCUMENT_PARTS = ["[Content_Types].xml", "_rels", "docProps", "word", "xl", "ppt", "customXml"];

/**
 * A file by which a tool's own folder is known, whatever it is called. `depth` is how far below that folder it lies.
 * Where people's files may be there too, only `parts` are the tool's.
 */
const MARKERS = [
  { name: "pyvenv.cfg", depth: 1, parts: [...VENV_PARTS, ".gitignore", "CACHEDIR.TAG"] },
  { name: "CACHEDIR.TAG", depth: 1 },
  { name: "conda-meta/history", depth: 2 },
  // What `pip install --target` and Composer leave.
  { name: ".dist-info/RECORD", depth: 2 },
  { name: "composer/installed.json", depth: 2 },
  { name: "vendor/modules.txt", depth: 1 },
  // An Office document that was unpacked.
  { name: "[Content_Types].xml", depth: 1, parts: DOCUMENT_PARTS },
];

/** Tells results from what tools make for themselves: dependencies, caches, and the parts of an unpacked document. */
export async function resultFilter(store: WorkspaceStore): Promise<(path: string) => boolean> {
  const where = sql<boolean>`(${sql.join(
    MARKERS.map(({ name }) => sql`path like ${`%${name}`}`),
    sql` or `,
  )})`;
  const byProducts = new Set<string>();
  for (const { path } of await store.under(WORKSPACE, { deep: true, where })) {
    const marker = MARKERS.find(({ name }) => path.endsWith(name));
    const folder = marker && foldersAbove(path)[marker.depth - 1];
    if (!marker || !folder) continue;
    if (marker.parts) for (const part of marker.parts) byProducts.add(`${folder}/${part}`);
    else byProducts.add(folder === WORKSPACE ? path : folder);
  }
  const isTools = (folder: string): boolean => byProducts.has(folder) || TOOLS_FOLDERS.has(posix.basename(folder));
  return (path) => !byProducts.has(path) && !foldersAbove(path).some(isTools);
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
  const words = new Set(answer.match(/[\p{L}\p{N}_.-]*[\p{L}\p{N}]/gu));
  const lastWord = (path: string): string => /[\p{L}\p{N}_.-]*$/u.exec(posix.basename(path).slice(-100))?.[0] ?? "";
  const ranked = all.flatMap((path) => {
    const result = isResult(path);
    // A by-product counts only by its whole path, since many share a name such as README.md.
    const name = result ? posix.basename(path) : relativePath(path);
    const at = words.size > 0 && words.has(lastWord(path)) ? answer.indexOf(name) : -1;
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
