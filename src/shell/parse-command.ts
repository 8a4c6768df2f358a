import { type Assignment, type Command, forEachChild, parse, type Redirection, type SyntaxNode } from "unbash";
import { readHereDoc, readWord, type Variables, type Word } from "./word.ts";

export type { Word };

export interface SimpleCommand {
  /** The program and its arguments. Empty when it only assigns or redirects. */
  words: Word[];
  assignments: { name: string; value: Word }[];
  /** The target of a here-document or here-string is its text. */
  redirects: { operator: Redirection["operator"]; fd?: number; target: Word }[];
  /** What joins it to the command before. */
  after: "" | "&&" | "||" | ";" | "|" | "&";
}

interface ParsedCommand {
  /** Every simple command, at any depth. */
  commands: SimpleCommand[];
  /** It is only simple commands and operators: no subshell, loop, function, substitution or background job. */
  flat: boolean;
}

/**
 * Reads a bash command without running it, or gives undefined if any part of it is not valid bash.
 * `variables` are filled in, unless the command may set them itself.
 */
export function parseCommand(source: string, variables: Record<string, string> = {}): ParsedCommand | undefined {
  return parseWith(source, variables, () => {});
}

function parseWith(
  source: string,
  variables: Record<string, string>,
  onCommand: (node: Command, command: SimpleCommand) => void,
): ParsedCommand | undefined {
  const known = new Map(Object.entries(variables).filter(([name]) => isOnlyExpanded(name, source)));
  const parsed: ParsedCommand = { commands: [], flat: true };
  let valid = !source.includes("\0");
  let after: SimpleCommand["after"] = "";

  function visit(node: SyntaxNode, depth: number): void {
    // The parser leaves a substitution unread when it is nested too deeply.
    if (depth > 500 || ("script" in node && !node.script) || (node.type === "Script" && node.errors?.length)) {
      valid = false;
      return;
    }
    if (isNested(node)) parsed.flat = false;
    if (node.type === "Command") {
      const command = { ...readCommand(node, known), after };
      parsed.commands.push(command);
      onCommand(node, command);
    }
    if (node.type === "AndOr" || node.type === "Pipeline") {
      for (const [index, command] of node.commands.entries()) {
        const operator = node.operators[index - 1];
        if (operator) after = operator === "|&" ? "|" : operator;
        visit(command, depth + 1);
      }
    } else forEachChild(node, (child) => visit(child, depth + 1));
    if (node.type === "Statement") after = node.background ? "&" : ";";
  }

  visit(parse(source), 0);
  return valid ? parsed : undefined;
}

/** A word, with its text in the source and its place there. */
export type PlacedWord = Word & { text: string; pos: number; end: number };

/** The program and arguments of every simple command, for a caller that changes some. Invalid bash has none. */
export function placedWords(source: string, variables: Record<string, string>): PlacedWord[][] {
  const commands: PlacedWord[][] = [];
  const parsed = parseWith(source, variables, (node, { words }) => {
    const nodes = [...(node.name ? [node.name] : []), ...node.args];
    // Within backquotes, escapes are taken out before the text is read, which moves the words.
    if (nodes.every(({ text, pos, end }) => source.slice(pos, end) === text))
      commands.push(
        nodes.map(({ text, pos, end }, index) => ({
          value: words[index]!.value,
          literal: words[index]!.literal,
          text,
          pos,
          end,
        })),
      );
  });
  return parsed ? commands : [];
}

function isOnlyExpanded(name: string, source: string): boolean {
  return source
    .split(name)
    .slice(0, -1)
    .every((before) => /[\w$]$|\$\{$/.test(before.slice(-2)));
}

function isNested(node: SyntaxNode): boolean {
  if (node.type === "Statement") {
    return Boolean(node.background) || !["Command", "AndOr", "Pipeline"].includes(node.command.type);
  }
  if (node.type === "Pipeline" && node.prefixes.length > 0) return true;
  if (node.type === "AndOr" || node.type === "Pipeline") {
    return node.commands.some(({ type }) => type !== "Command" && type !== "Pipeline");
  }
  return "script" in node;
}

function readCommand(node: Command, variables: Variables): Omit<SimpleCommand, "after"> {
  const valueOf = ({ value, index, append, text }: Assignment): Word =>
    value.type === "Word" && !index && !append
      ? readWord(value, variables)
      : { value: text.slice(text.indexOf("=") + 1), literal: false };
  const words = [...(node.name ? [node.name] : []), ...node.args].map((word) => {
    if (word.type === "Word") return readWord(word, variables);
    const { value, literal } = valueOf(word);
    return { value: `${word.name}=${value}`, literal };
  });
  const assignments = node.prefix
    .filter((item) => item.type === "Assignment")
    .map((item) => ({ name: item.name, value: valueOf(item) }));
  const redirects = node.redirects.map((redirect) => ({
    operator: redirect.operator,
    ...(redirect.descriptor && { fd: redirect.descriptor.type === "FileDescriptor" ? redirect.descriptor.value : -1 }),
    target:
      redirect.type === "HereDoc"
        ? readHereDoc(redirect, variables)
        : redirect.target
          ? readWord(redirect.target, variables)
          : { value: "", literal: false },
  }));
  return { words, assignments, redirects };
}
