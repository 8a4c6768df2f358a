import { posix } from "node:path";

/** Finds the one path that a file system which ignores case would, as on the Mac where a skill was written. */
export function caseMatcher(paths: Iterable<string>): (path: string) => string | undefined {
  const byFolded = new Map<string, string | undefined>();
  for (const path of paths) byFolded.set(foldCase(path), byFolded.has(foldCase(path)) ? undefined : path);
  return (path) => byFolded.get(foldCase(path));
}

export function foldCase(path: string): string {
  return path.normalize().toLowerCase();
}

/** What a path that does not exist was probably meant to be. It is a guess, so it is only ever suggested. */
export function nearestPath(path: string, paths: Iterable<string>): string | undefined {
  const typed = loose(path);
  const candidates = Array.from(paths, (real) => ({ real, form: loose(real) }));
  const having = (test: (form: string) => boolean): string[] =>
    candidates.flatMap(({ real, form }) => (test(form) ? [real] : []));
  return (
    having((form) => form === typed)[0] ??
    only(having((form) => stem(form) === stem(typed))) ??
    only(having((form) => posix.basename(form) === posix.basename(typed))) ??
    only(having((form) => isOneSlipApart(form, typed)))
  );
}

function loose(path: string): string {
  return posix.normalize(path.normalize("NFKC").toLowerCase().replaceAll("\\", "/")).replace(/[-_ ]/g, "");
}

function stem(path: string): string {
  return path.slice(0, path.length - posix.extname(path).length);
}

/** One letter is added, dropped or changed, or two are swapped. Names that differ in a number are of different files. */
function isOneSlipApart(a: string, b: string): boolean {
  let start = 0;
  while (start < a.length && a[start] === b[start]) start++;
  if (/\d/.test(a.charAt(start) + b.charAt(start)) || posix.basename(stem(a)).length < 4) return false;
  const [x, y] = [a.slice(start), b.slice(start)];
  const swapped = x.charAt(1) + x.charAt(0) + x.slice(2);
  return x.slice(1) === y.slice(1) || x.slice(1) === y || x === y.slice(1) || swapped === y;
}

function only(paths: string[]): string | undefined {
  return paths.length === 1 ? paths[0] : undefined;
}
