import { isBuiltin } from "node:module";
import { posix } from "node:path";
import { interpreterOf } from "../../shell/interpreter-of.ts";
import { placedWords } from "../../shell/parse-command.ts";
import { BASE_PROGRAMS, PYTHON_LIBRARY } from "./built-ins.ts";

/** Something that a script takes from outside itself. */
export interface Dependency {
  kind: "python" | "node" | "program";
  /** A top-level module, an npm package, or a program. */
  name: string;
  line: number;
  /** The script seems to do without it. */
  isOptional: boolean;
}

const PROGRAM = /^[a-z][\w.+-]*$/i;
/** Comments and strings. One that is never closed runs to the end, so that no text is read twice. */
const PYTHON_TEXT =
  /#.*|"""(?:[^\\]|\\[^])*?(?:"""|$)|'''(?:[^\\]|\\[^])*?(?:'''|$)|"(?:[^"\\\n]|\\[^])*"?|'(?:[^'\\\n]|\\[^])*'?/g;
const PYTHON_IMPORT = /\n[ \t]*(?:from +(\w+)[\w.]* +import\b|import +(\w[\w., ]*))/g;
const SUBPROCESS = String.raw`\b(?:subprocess\.(?:run|call|check_call|check_output|Popen)|os\.system)\(\s{0,99}`;
const PYTHON_CALL = new RegExp(String.raw`${SUBPROCESS}(?:\[\s{0,99})?f?["']([\w.+-]+)["' ]`, "g");
const PYTHON_CALL_OF_LIST = new RegExp(String.raw`${SUBPROCESS}(\w+)\s{0,99}[,)]`, "g");
const PYTHON_LIST = /\b(\w{1,40}) ?= ?\[\s{0,99}["']([\w.+-]+)["']/g;
const NODE_TEXT = /\/\/.*|\/\*[^]*?(?:\*\/|$)|`(?:[^`\\]|\\[^])*`?|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?/g;
const NODE_IMPORT =
  /^(?:(?:import|export) (?!type )[\w\s{},*$]{1,2000}?from ?|import |(?:const|let|var) [\w\s{},:$]{1,500}= ?(?:require|await import)\()["']((?:@[\w.-]+\/)?\w[\w.-]*)(?:\/[^"'\n]*)?["']/gm;
const NODE_CALL =
  /(?<![.\w])(?:spawn|spawnSync|execSync|execFile|execFileSync)\(\s{0,99}["']([\w.+-]+)["' ](?![,\s["']{0,9}-+version)/g;
/** A look for a program, in any of the three languages. */
const LOOKUP =
  /(?:command -v|which|type -[pP]|(?:[eE]xists|[hH]as|[aA]vailable|installed|have)\w{0,20})[ ("']{1,2}([\w.+-]+)/g;
const TOLERATES_FAILURE = /^ *(2> ?\/dev\/null|\|\| (true|:))/;
/** How far past an import its `except` is looked for. */
const HANDLER_CHARACTERS = 1500;
const GIVES_UP = /\b(exit|raise|die)\b/;

/** What a script imports and starts, as far as its text shows. What it names only as it runs is not found. */
export function scanScript(path: string, source: string): Dependency[] {
  const text = source.replaceAll("\r\n", "\n");
  const shebang = /^#! ?(?:\S*\/env +(?:-\S+ +)*)?(\S+)/.exec(text)?.[1];
  const program = shebang ? posix.basename(shebang).replace(/^python[\d.]*$/, "python3") : interpreterOf(path);
  const language = interpreterOf(path) ?? program;
  const lineAt = lineCounter(text);
  const scan =
    language === "python3"
      ? scanPython
      : language === "node"
        ? scanNode
        : /^(ba)?sh$/.test(language ?? "")
          ? scanShell
          : () => [];
  const found = scan(text, lineAt);
  // A script in a language that is not read here needs at least its interpreter.
  if (language && !/^(python3|node|bash|sh)$/.test(language))
    found.push({ kind: "program", name: language, line: 1, isOptional: false });
  if (!found.some(({ kind }) => kind === "program")) return found;
  const lookups = Array.from(text.matchAll(LOOKUP), ({ 1: name = "", index }) => ({
    kind: "program" as const,
    name,
    line: lineAt(index),
    isOptional: true,
    isRequired: isRequiredAt(text, index),
  }));
  return [
    ...found.filter(({ kind, name }) => kind !== "program" || PROGRAM.test(name)),
    ...lookups.filter(({ isRequired }) => !isRequired),
  ];
}

/** Whether the script gives up if the look for a program at this place finds none. */
function isRequiredAt(text: string, index: number): boolean {
  const before =
    text
      .slice(Math.max(0, index - 200), index)
      .split("\n")
      .at(-1) ?? "";
  const [line = "", ...next] = text.slice(index, index + 600).split("\n", 7);
  const isNegated = /(!|\bnot) ?[\w.]*$/.test(before) || /\|\||is None/.test(line);
  return isNegated && GIVES_UP.test([line, ...next].join("\n").split(/\bfi\b|\n\s*\n/)[0] ?? "");
}

type LineAt = (index: number) => number;

function lineCounter(text: string): LineAt {
  let [counted, line] = [0, 1];
  return (index) => {
    while (counted > index) if (text.charCodeAt(--counted) === 10) line--;
    for (; counted < index; counted++) if (text.charCodeAt(counted) === 10) line++;
    return line;
  };
}

/** Blanks comments and the strings that span lines, which hold examples and generated code. Every place stays as it was. */
function codeOf(text: string, tokens: RegExp): string {
  return text.replace(tokens, (token) =>
    /^(#|\/|`|"""|''')/.test(token) ? token.replace(/.+/g, (line) => " ".repeat(line.length)) : token,
  );
}

function scanPython(text: string, lineAt: LineAt): Dependency[] {
  // Telling code from strings is the slow part, so it is done only as far as there is something to find.
  const last = Math.max(
    pythonImports(text).at(-1)?.index ?? -1,
    text.lastIndexOf("subprocess."),
    text.lastIndexOf("os.system"),
  );
  if (last < 0) return [];
  const code = codeOf(text.slice(0, last + HANDLER_CHARACTERS), PYTHON_TEXT);
  const lines = code.split("\n");
  const found = (kind: Dependency["kind"], name: string, index: number): Dependency => {
    const line = lineAt(index);
    return { kind, name, line, isOptional: isGuarded(lines, line - 1) };
  };
  // What a script imports once it has added to its path may be a sibling skill's module.
  const widenedAt = /sys\.path\.(insert|append)\(/.exec(code)?.index ?? Infinity;
  const lists = new Set(Array.from(code.matchAll(PYTHON_CALL_OF_LIST), ([, variable]) => variable));
  const calls = [
    ...code.matchAll(PYTHON_CALL),
    ...(lists.size > 0 ? [...code.matchAll(PYTHON_LIST)].filter(([, variable]) => lists.has(variable)) : []),
  ];
  return [
    ...pythonImports(code).flatMap(({ name, index }) => (index < widenedAt ? [found("python", name, index)] : [])),
    ...calls.map((match) => found("program", match.at(-1) ?? "", match.index)),
  ];
}

/** Those from outside the standard library. */
function pythonImports(text: string): { name: string; index: number }[] {
  const imports = [];
  // The newline that the pattern starts with is quicker to find than the start of a line.
  for (const { 1: from, 2: list = "", index } of `\n${text.slice(0, text.lastIndexOf("import ") + 200)}`.matchAll(
    PYTHON_IMPORT,
  )) {
    for (const item of from ? [from] : list.split(",")) {
      const name = /^ *([a-z]\w*)/i.exec(item)?.[1];
      if (name && !PYTHON_LIBRARY.has(name)) imports.push({ name, index });
    }
  }
  return imports;
}

/** How far from a line its enclosing blocks are looked for. */
const REACH = 200;

/** Whether a line of Python is under a condition, or in a `try` whose handler carries on. */
function isGuarded(lines: string[], at: number): boolean {
  const indentOf = (index: number): number => lines[index]?.search(/\S/) ?? 0;
  let indent = indentOf(at);
  for (let above = at - 1; indent > 0 && above >= Math.max(0, at - REACH); above--) {
    if (indentOf(above) < 0 || indentOf(above) >= indent) continue;
    indent = indentOf(above);
    const header = lines[above]?.trim() ?? "";
    if (/^(if(?! __name__)|elif|else|except|case|with .*suppress)\b/.test(header)) return true;
    if (!header.startsWith("try")) continue;
    const rest = lines.slice(at + 1, at + REACH);
    const start = rest.findIndex((line) => line.search(/\S/) === indent);
    const end = rest.findIndex((line, index) => index > start && /\S/.test(line.slice(0, indent + 1)));
    const handler = rest.slice(start, end < 0 ? undefined : end).join("\n");
    // A script may install what it lacks, or try another module.
    if (!GIVES_UP.test(handler) || /\b(import|subprocess)\b/.test(handler.replace(/["'].*/g, ""))) return true;
  }
  return false;
}

/** Only an import at the top of the file is sure to run. */
function scanNode(text: string, lineAt: LineAt): Dependency[] {
  const code = codeOf(text, NODE_TEXT);
  const found = (kind: Dependency["kind"], pattern: RegExp): Dependency[] =>
    Array.from(code.matchAll(pattern), ({ 1: name = "", index }) => ({
      kind,
      name,
      line: lineAt(index),
      isOptional: false,
    }));
  return [
    ...found("node", NODE_IMPORT).filter(({ name }) => !isBuiltin(name) && name !== "bun"),
    ...found("program", NODE_CALL),
  ];
}

function scanShell(text: string, lineAt: LineAt): Dependency[] {
  const programs = placedWords(text, {}).flatMap((words): Dependency[] => {
    const [program, end = 0] = [words[0], words.at(-1)?.end];
    if (!program?.literal || BASE_PROGRAMS.has(program.value) || TOLERATES_FAILURE.test(text.slice(end, end + 40)))
      return [];
    return [{ kind: "program", name: program.value, line: lineAt(program.pos), isOptional: false }];
  });
  const functions = Array.from(
    text.matchAll(/^[ \t]*(?:function +([\w.-]+)|([\w.-]+) ?\(\))/gm),
    (match) => match[1] ?? match[2] ?? "",
  );
  return [
    ...programs,
    // Another script of the skill may be calling them.
    ...functions.map((name) => ({ kind: "program" as const, name, line: 1, isOptional: true })),
  ];
}
