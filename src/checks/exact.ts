import { messageOf } from "../errors/skillhost-error.ts";
import { globMatcher } from "../text/glob.ts";
import { answerJson } from "./answer-json.ts";
import type { ExactAssertion } from "./assertion.ts";
import { compileSchema } from "./json-schema.ts";
import type { Outcome, Verdict } from "./outcome.ts";
import { firstMatch } from "./pattern.ts";
import { CHECK_MS, INLINE_MS, inWorker, withinTime } from "./time-limit.ts";

/** An assertion that cannot be checked fails, and its evidence says why. */
export async function checkExactly(claim: ExactAssertion, outcome: Outcome): Promise<Verdict> {
  if ("contains" in claim) return contains(claim.contains, outcome.text);
  if ("tool_called" in claim) return toolCalled(claim.tool_called, outcome.toolCalls);
  if ("json_schema" in claim) return fitsSchema(claim.json_schema, outcome.text);
  try {
    return "matches" in claim
      ? await matches(claim.matches, outcome.text)
      : fileExists(claim.file_exists, outcome.files);
  } catch (error) {
    return { passed: false, evidence: messageOf(error) };
  }
}

function contains(wanted: string, text: string): Verdict {
  const passed = text.normalize().includes(wanted.normalize());
  return { passed, evidence: `${JSON.stringify(wanted)} is ${passed ? "" : "not "}in the answer.` };
}

async function matches(pattern: string, text: string): Promise<Verdict> {
  let match = withinTime(INLINE_MS, () => firstMatch(pattern, text));
  if (match === undefined) match = await inWorker("match", { pattern, text });
  if (match === undefined)
    return { passed: false, evidence: `The pattern took more than ${CHECK_MS} ms. Simplify it.` };
  if (match === null) return { passed: false, evidence: "Nothing in the answer matches." };
  return { passed: true, evidence: `It matches ${JSON.stringify(match)}.` };
}

function fileExists(wanted: string, files: Outcome["files"]): Verdict {
  const pattern = wanted.replace(/^(\/workspace|\.)\//, "");
  const isMatch = globMatcher(pattern);
  const file = files.find(({ path }) => isMatch(path));
  if (file) return { passed: true, evidence: `${file.path} has ${file.size} bytes.` };
  return { passed: false, evidence: `The run's files: ${list(files.map(({ path }) => path))}.` };
}

function toolCalled(wanted: string, calls: Outcome["toolCalls"]): Verdict {
  const names = [...new Set(calls.map(({ name }) => name))];
  return { passed: names.includes(wanted), evidence: `The tools called: ${list(names)}.` };
}

async function fitsSchema(schema: Record<string, unknown>, text: string): Promise<Verdict> {
  try {
    const faults = await compileSchema(schema)(answerJson(text));
    return { passed: faults.length === 0, evidence: faults.join("; ") || "The answer fits the schema." };
  } catch (error) {
    const prefix = error instanceof SyntaxError ? "The answer is not JSON: " : "";
    return { passed: false, evidence: prefix + messageOf(error) };
  }
}

function list(names: string[]): string {
  return names.slice(0, 20).join(", ") + (names.length > 20 ? ", …" : "") || "none";
}
