import { randomUUID } from "node:crypto";
import { quote } from "../shell/quote.ts";
import type { TenantGrants } from "./egress/grants.ts";
import type { Lack, Needs, Sandboxes } from "./thread-sandbox.ts";

/** Set for every command. */
const ALWAYS_SET = /^(HOME|PATH|USER|LANG|(CLAUDE_)?SKILL_DIR|CLAUDE_PLUGIN_ROOT)$/;

export function missingVariables(skills: Needs[], grants: TenantGrants): Lack[] {
  return skills.flatMap(({ name, requires }) => {
    const { secrets, exposed, unset } = grants.byName(name);
    return requires.variables
      .filter(
        (variable) =>
          !(secrets.some((secret) => secret.name === variable) || variable in exposed || ALWAYS_SET.test(variable)),
      )
      .map((variable) => {
        const cause = unset.includes(variable)
          ? "which is granted but not set on the server"
          : "which the sandbox lacks. Grant it under sandbox.grants";
        return { skill: name, code: "missing_variable", message: `${name} needs the variable ${variable}, ${cause}.` };
      });
  });
}

/** Asks a sandbox of its own, in one command, and only if some skill declares a program. */
export async function missingPrograms(skills: Needs[], tenant: string, sandboxes: Sandboxes): Promise<Lack[]> {
  const programs = [...new Set(skills.flatMap(({ requires }) => requires.programs))];
  if (programs.length === 0) return [];
  const thread = { id: randomUUID(), tenant };
  try {
    const command = `for program in ${programs.map(quote).join(" ")}; do command -v -- "$program" >/dev/null && echo "$program"; done`;
    const found = new Set((await sandboxes.open(thread).exec({ command, shown: Infinity })).stdout.split("\n"));
    return skills.flatMap(({ name, requires }) =>
      requires.programs
        .filter((program) => !found.has(program))
        .map((program) => ({
          skill: name,
          code: "missing_program",
          message: `${name} needs the program ${program}, which the ${sandboxes.kind} sandbox lacks. ${REMEDIES[sandboxes.kind]}`,
        })),
    );
  } finally {
    await sandboxes.remove(thread);
  }
}

const REMEDIES = {
  bubblewrap: "Install it on the server, under /usr or a folder in sandbox.read_only_paths.",
  daytona: "Use an image that has it.",
  portable: "Use bubblewrap or Daytona.",
};
