import { readFile } from "node:fs/promises";
import { type Document, isNode, isScalar, LineCounter, parseDocument, visit } from "yaml";
import type { z } from "zod";
import { messageOf, SkillhostError } from "../errors/skillhost-error.ts";
import { pastingHint } from "./pasting-hint.ts";
import { settleBlanks } from "./blank-values.ts";

/** Reads an operator's YAML file. An empty one is `{}`. Errors name the file, the line, the key and the cause. */
export async function readYamlFile<Schema extends z.ZodType>(file: string, schema: Schema): Promise<z.output<Schema>> {
  const invalid = (message: string): SkillhostError => new SkillhostError(400, "invalid_file", message);
  const attempt = async <T>(step: () => T | Promise<T>, hint = ""): Promise<T> => {
    try {
      return await step();
    } catch (error) {
      throw invalid(`${file}: ${messageOf(error)}.${hint}`);
    }
  };

  const bytes = await attempt(() => readFile(file));
  const text = await attempt(() => new TextDecoder("utf-8", { fatal: true }).decode(bytes), " Save it as UTF-8.");
  const lineCounter = new LineCounter();
  const source = text.replace(/\r\n?/g, "\n");
  const document = parseDocument(source, { lineCounter, prettyErrors: false, merge: true });
  function faultAt(offset: number, message: string): string {
    const { line } = lineCounter.linePos(offset);
    const hint = pastingHint(source.split("\n")[line - 1] ?? "");
    return `${file}:${line}: ${message}${hint && `. ${hint}`}`;
  }

  const misspaced = tidySpaces(document, source);
  if (misspaced !== undefined) throw invalid(faultAt(misspaced, "invalid YAML"));
  const [fault] = document.errors;
  if (fault) throw invalid(faultAt(fault.pos[0], `invalid YAML: ${fault.message}`));

  const value: unknown = await attempt(() => document.toJS(), " Put a value that starts with * in quotes.");
  const result = schema.safeParse(settleBlanks(schema, value ?? {}), { error: plainMessage });
  if (result.success) return result.data;
  const lines = result.error.issues.map((issue) => {
    const path = issue.code === "unrecognized_keys" ? [...issue.path, ...issue.keys.slice(0, 1)] : issue.path;
    const nodes = path.map((_, depth) => document.getIn(path.slice(0, depth + 1), true));
    const offset = nodes.findLast(isNode)?.range?.[0] ?? 0;
    return faultAt(offset, [issue.path.join("."), issue.message].filter(Boolean).join(": "));
  });
  throw invalid(lines.join("\n"));
}

/**
 * YAML takes a no-break or full-width space for text. Around a value, and in a list's rules and names, it is made a plain
 * one. Where it stands for the indentation or follows a key, this gives its offset.
 */
function tidySpaces(document: Document, source: string): number | undefined {
  let misspaced: number | undefined;
  visit(document, {
    Scalar(key, node) {
      if (typeof node.value !== "string" || !node.range) return;
      const [start, end] = node.range;
      if (node.type === "PLAIN") {
        // Each line of the scalar, with all that is before it on its first line.
        const from = source.lastIndexOf("\n", start) + 1;
        const found = /^[ -]*([\w.-]+:)?[\u00A0\u3000]/m.exec(source.slice(from, end));
        if (found) misspaced ??= from + found.index;
        node.value = node.value.trim();
      }
      if (typeof key === "number" && isScalar<string>(node)) node.value = node.value.replaceAll("\u00A0", " ");
    },
  });
  return misspaced;
}

/** For the mistakes of type that YAML's own rules invite. Others keep zod's message. */
function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== "invalid_type") return undefined;
  const { expected, input } = issue;
  if (input === null)
    return `It has no value. Give it one${expected === "array" ? ", write [] for none," : ""} or remove it`;
  if (expected === "string" && ["number", "boolean"].includes(typeof input)) return "Expected text. Put it in quotes";
  if (typeof input !== "string") return undefined;
  if (expected === "number") return "Expected a number, with no quotes, unit or separators";
  if (expected === "boolean") return "Expected true or false, with no quotes";
  return expected === "array" ? "Expected a list, such as [a, b]" : undefined;
}
