import { RE2JS } from "re2js";
import { messageOf, SkillhostError } from "../errors/skillhost-error.ts";

/** Matching takes time in line with the pattern's length times the path's, so the first must have a bound. */
const MAX_LENGTH = 1000;
const MAX_RANGE = 1000;

/**
 * A usual pattern takes about 0.003 ms a path, and a contrived one a thousand times that, which adds up over a folder.
 * One path counts for no more than `mostPerPath`, so that a pause of the whole process is not blamed on the pattern.
 */
const BUDGET_MS = { start: 100, perPath: 0.025, mostPerPath: 10 };

/** An escape, a character class, a range in braces, the start of a group, stars, or any one character. */
const TOKEN =
  /\\.|\[[!^]?\]?(?:\[:[a-z]+:\]|(?!\[:[a-z]+:\])[^\]/])*\]|\{(?:\d+\.\.\d+|[a-z]\.\.[a-z])\}|[@?+*!]?\(|\/\*\*$|\*\*+\/?|./gisu;

/** Braces or parentheses that are open so far, with the regular expression of each alternative. */
interface Group {
  opener: string;
  choices: string[];
}

/**
 * Matches whole paths, with `*`, `**`, `?`, `[a-z]`, `{a,b}`, `{1..9}`, `@(a|b)` and a leading `!`. Wildcards match
 * dot files, and composed and decomposed accents are the same. It runs on RE2, which never backtracks.
 * Throws `invalid_pattern` when a pattern is too long or cannot be read, and so does a matcher that proves too slow.
 */
export function globMatcher(pattern: string): (path: string) => boolean {
  if (pattern.length > MAX_LENGTH)
    throw new SkillhostError(400, "invalid_pattern", `A glob pattern may have at most ${MAX_LENGTH} characters.`);
  const glob = pattern.normalize().replace(/^(\.\/)+/, "");
  if (!/[*?[{(\\]|^!/.test(glob)) return (path) => path.normalize() === glob;
  const isNegated = /^!(?!\()/.test(glob);
  const expression = compile(isNegated ? glob.slice(1) : glob, pattern);
  let budget = BUDGET_MS.start;
  return (given) => {
    if (budget < 0) throw unusable(pattern, "it is too slow to match, so use fewer wildcards");
    const [path, start] = [given.normalize(), performance.now()];
    // A file may be named with the very characters that patterns use.
    const matches = path === glob || expression.testExact(path) !== isNegated;
    budget += BUDGET_MS.perPath - Math.min(performance.now() - start, BUDGET_MS.mostPerPath);
    return matches;
  };
}

function compile(glob: string, pattern: string): RE2JS {
  try {
    return RE2JS.compile(translate(glob), RE2JS.DOTALL);
  } catch (cause) {
    throw unusable(pattern, messageOf(cause));
  }
}

function unusable(pattern: string, cause: string): SkillhostError {
  return new SkillhostError(
    400,
    "invalid_pattern",
    `The glob pattern ${JSON.stringify(pattern)} cannot be used: ${cause}.`,
  );
}

function translate(glob: string): string {
  const outer: Group[] = [];
  let group: Group = { opener: "", choices: [""] };
  const append = (source: string): void => void group.choices.push(group.choices.pop() + source);
  const leave = (source: string): void => {
    group = outer.pop()!;
    append(source);
  };
  let ranges = 0;
  for (const { 0: token, index } of glob.matchAll(TOKEN)) {
    const [separator, closer] = group.opener === "{" ? [",", "}"] : ["|", ")"];
    if (/^(\{|[@?+*!]?\()$/.test(token)) {
      outer.push(group);
      group = { opener: token, choices: [""] };
    } else if (group.opener && token === separator) group.choices.push("");
    else if (group.opener && token === closer) leave(closed(group));
    else if (token.startsWith("{")) {
      const values = valuesOf(token, MAX_RANGE - ranges);
      ranges += values.length;
      append(`(?:${values.join("|")})`);
    } else append(sourceOf(token, glob[index - 1] ?? "/"));
  }
  while (group.opener) leave(asText(group));
  return group.choices[0]!;
}

/** Parentheses are common in names, as in `*(1).txt`, so a group is one only where it gives a choice. */
function closed(group: Group): string {
  const { opener, choices } = group;
  if (opener === "!(") throw new Error("!(…) is not supported, so name what should match");
  const isText = choices.length === 1 && opener !== "@(" && opener !== "+(";
  if (isText) return asText(group) + (opener === "{" ? "\\}" : "\\)");
  return `(?:${choices.join("|")})${/^[?+*]/.exec(opener)?.[0] ?? ""}`;
}

function asText({ opener, choices }: Group): string {
  return (
    Array.from(opener, (character) => sourceOf(character, "")).join("") + choices.join(opener === "{" ? "," : "\\|")
  );
}

function valuesOf(range: string, most: number): string[] {
  const [from = "", to = ""] = range.slice(1, -1).split("..");
  if (!/\d/.test(from)) return [`[${[from, to].sort().join("-")}]`];
  const length = Math.abs(Number(to) - Number(from)) + 1;
  if (!(length <= most)) throw new Error(`its ranges hold more than ${MAX_RANGE} numbers`);
  const width = from.startsWith("0") ? from.length : 0;
  return Array.from({ length }, (_, step) => String(Math.min(Number(from), Number(to)) + step).padStart(width, "0"));
}

/** `before` is the pattern's character before the token. */
function sourceOf(token: string, before: string): string {
  // `a/**` is also `a`, but `*/**` is no file at the top.
  if (token === "/**") return before === "*" ? "/.*" : "(?:/.*)?";
  if (token.startsWith("**") && /[/{,(|]/.test(before)) return token.endsWith("/") ? "(?:.*/)?" : ".*";
  if (token.startsWith("*")) return token.endsWith("/") ? "[^/]*/" : "[^/]*";
  if (token === "?") return "[^/]";
  const [, not, members] = /^\[([!^]?)(.+)\]$/su.exec(token) ?? [];
  if (!members) return RE2JS.quote(token.replace(/^\\(?=.)/s, ""));
  const set = members.replace(/\[:[a-z]+:\]|\\?([\\[\]^]|^-|-$)/g, (all, special) => (special ? `\\${special}` : all));
  // Brackets are common in names, as in `[id].tsx`, so they match themselves too. `[2024-01]` can match nothing else.
  const isBackwards = [...set.matchAll(/(.)-(?=(.))/gsu)].some(([, from, to]) => from !== "\\" && from! > to!);
  return isBackwards ? RE2JS.quote(token) : `(?:[${not ? "^/" : ""}${set}]|${RE2JS.quote(token)})`;
}
