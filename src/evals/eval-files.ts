import { posix } from "node:path";
import { z } from "zod";
import type { Attachment } from "../agent/turn.ts";
import { type Assertion, assertion } from "../checks/assertion.ts";
import type { Skill } from "../skills/skill.ts";
import { invalidEvals, parseJsonFile } from "./json-file.ts";

const CASES = "evals/evals.json";
const TRIGGERS = "evals/triggers.json";

const text = z.string().refine((value) => value.trim() !== "", "It must not be blank");

const writtenCase = z
  .object({
    id: z.union([z.number(), z.string()]).nullish(),
    prompt: text,
    expected_output: z.string().trim().nullish(),
    files: z.array(text).nullish(),
    assertions: z.array(assertion).nullish(),
    expectations: z.array(assertion).nullish(),
  })
  .refine(
    (one) => one.assertions?.length || one.expectations?.length || one.expected_output,
    "Nothing says whether this case passes. Give it assertions or an expected_output",
  );

const casesFile = z.object({ evals: z.array(writtenCase) });
const triggersFile = z.array(z.object({ query: text, should_trigger: z.boolean() }));

export type Trigger = z.infer<typeof triggersFile>[number];

export interface Case {
  id: string;
  prompt: string;
  expected?: string;
  assertions: Assertion[];
  attachments(): Promise<Attachment[]>;
}

interface Evals {
  cases: Case[];
  triggers: Trigger[];
}

export function hasEvals({ files }: Skill): boolean {
  return files.some(({ path }) => path === CASES || path === TRIGGERS);
}

/** Either file may be absent. A faulty one throws, naming the file, the place and the cause. */
export async function readEvals(skill: Skill): Promise<Evals> {
  const written = (await readJson(skill, CASES, casesFile))?.evals ?? [];
  const cases = written.map(({ prompt, ...one }, index): Case => {
    const assertions = [...(one.assertions ?? []), ...(one.expectations ?? [])];
    const inputs = (one.files ?? []).flatMap((path) => inputsAt(skill, path, prompt));
    const expected = one.expected_output || undefined;
    return {
      id: String(one.id ?? index + 1),
      prompt,
      expected,
      assertions: assertions.length > 0 ? assertions : [`The result is as expected: ${expected}`],
      attachments: () => Promise.all(inputs.map(async ({ name, path }) => ({ name, content: await skill.read(path) }))),
    };
  });
  const triggers = (await readJson(skill, TRIGGERS, triggersFile)) ?? [];
  if (cases.length + triggers.length > 0) return { cases, triggers };
  throw invalidEvals(`There is no case in ${CASES} and no query in ${TRIGGERS}.`);
}

/** A file, or all that is in a folder, with its path in the workspace. */
function inputsAt({ files }: Skill, written: string, prompt: string): { name: string; path: string }[] {
  const wanted = posix.join(written.replaceAll("\\", "/"), ".");
  const found = files.filter(({ path }) => path === wanted || path.startsWith(`${wanted}/`));
  if (found.length === 0)
    throw invalidEvals(`${CASES}: the skill has no file ${written}. Give its path from the skill's folder.`);
  return found.map(({ path }) => ({
    path,
    name: prompt.includes("evals/") ? path : path.replace(/^evals\/(files\/)?/, ""),
  }));
}

async function readJson<T>(skill: Skill, path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  return skill.files.some((file) => file.path === path)
    ? parseJsonFile(path, await skill.read(path), schema)
    : undefined;
}
