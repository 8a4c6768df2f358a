import { findNodeAtLocation, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import { z } from "zod";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { pastingHint } from "../skills/pasting-hint.ts";

/** Reads a JSON file that a person wrote. Errors name the file, the line, the key and the cause. */
export function parseJsonFile<T>(path: string, bytes: Uint8Array, schema: z.ZodType<T>): T {
  const text = decode(path, bytes);
  const lineAt = (offset: number): number => text.slice(0, offset).split("\n").length;
  // JSON.parse gives no position for most faults.
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { disallowComments: true });
  const [fault] = errors;
  if (fault || !tree) {
    const offset = fault?.offset ?? 0;
    const before = text.slice(0, offset).trimEnd();
    if (before.endsWith(",") && /[\]}]/.test(text.charAt(offset)))
      throw invalidEvals(`${path}:${lineAt(before.length)}: invalid JSON: a trailing comma. Remove it.`);
    const cause = fault && text.trim() ? causeOf(fault) : "the file is empty";
    const hint = pastingHint(text.split("\n")[lineAt(offset) - 1] ?? "");
    throw invalidEvals(`${path}:${lineAt(offset)}: invalid JSON: ${cause}. ${hint}`.trim());
  }

  const { data, error } = schema.safeParse(JSON.parse(text));
  if (!error) return data;
  const faults = error.issues.slice(0, 5).map((issue) => {
    const keys = issue.path.filter((key) => typeof key !== "symbol");
    const nodes = keys.map((_, depth) => findNodeAtLocation(tree, keys.slice(0, depth + 1)));
    const place = `${path}:${lineAt((nodes.findLast(Boolean) ?? tree).offset)}`;
    return [place, z.core.toDotPath(issue.path), issue.message].filter(Boolean).join(": ");
  });
  throw invalidEvals(faults.join("\n"));
}

function decode(path: string, bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw invalidEvals(`${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}

const CAUSES: Record<string, string> = {
  InvalidCommentToken: "a comment, which JSON does not allow",
  InvalidEscapeCharacter: "a backslash that escapes nothing. Write \\\\ for one",
  InvalidSymbol: "text that is not in double quotes",
  UnexpectedEndOfString: "a text that does not end on its line. Write \\n for a line break",
};

/** Other codes read well as words: CommaExpected is "comma expected". */
function causeOf({ error }: ParseError): string {
  const code = printParseErrorCode(error);
  return CAUSES[code] ?? code.replace(/\B[A-Z]/g, " $&").toLowerCase();
}

export function invalidEvals(message: string): SkillhostError {
  return new SkillhostError(400, "invalid_evals", message);
}
