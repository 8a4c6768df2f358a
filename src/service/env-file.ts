import { readFile } from "node:fs/promises";
import { parse } from "dotenv";
import { codeOf, messageOf, SkillhostError } from "../errors/skillhost-error.ts";

/** A variable's name with more after it, perhaps behind a quote, an invisible character or another shell's prefix. */
const ASSIGNMENT =
  /^[\s"'“\u200B]*(?:export\s+|[Ss][Ee][Tt]\s+"?|\$[Ee]nv:)?([A-Z][A-Z\d]*_[A-Z\d_]+|HOST|PORT)\b\s*[^\s#]/;

/**
 * The variables of a .env file, or none if there is no such file. It refuses what dotenv would skip or misread in silence.
 * A message never quotes a line, which may hold a secret.
 */
export async function readEnvFile(file: string): Promise<Record<string, string>> {
  const invalid = (message: string): SkillhostError => new SkillhostError(400, "invalid_file", message);
  const text = await readFile(file, "utf8").catch((error: unknown) => {
    // A folder named .env is often a Python environment.
    if (["ENOENT", "EISDIR"].includes(codeOf(error))) return "";
    throw invalid(`${file}: ${messageOf(error)}.`);
  });
  if (text.includes("\0")) {
    throw invalid(`${file} is in UTF-16, as Windows PowerShell's > and >> write it. Save it as UTF-8.`);
  }
  const variables = parse(text);
  const longValues = Object.values(variables).filter((value) => value.includes("\n"));
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const name = ASSIGNMENT.exec(line)?.[1];
    if (!name || longValues.some((value) => `${value}"`.includes(line) || `${value}'`.includes(line))) continue;
    const problem = problemOf(name, line, parse(line)[name]);
    if (problem) throw invalid(`${file}:${index + 1}: ${problem}`);
  }
  return variables;
}

function problemOf(name: string, line: string, value: string | undefined): string | undefined {
  if (value === undefined)
    return `The line does not set ${name}. Write it as ${name}=value, with nothing before the name.`;
  if (value.includes("\uFFFD")) return `${name} is not UTF-8 text. Save the file as UTF-8.`;
  if (/^[“”„‘’].*[“”‘’]$/.test(value)) return `${name} is in curly quotes. Type straight ones, or none.`;
  if (/^[^=]*=\s*[^\s"'`#][^\s#]*#\S/.test(line))
    return `${name} would end at its #, which starts a comment. Put the value in quotes, or a space before the comment.`;
  return undefined;
}
