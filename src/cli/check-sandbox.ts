import { operator } from "../access/caller.ts";
import { SkillhostError } from "../errors/skillhost-error.ts";
import type { Needs } from "../sandbox/thread-sandbox.ts";
import type { Settings } from "../service/settings.ts";
import { warning } from "../skills/diagnostics.ts";
import type { Diagnostic } from "../skills/skill.ts";
import { withScratchSandboxes } from "./scratch-sandboxes.ts";

/** A skill that declares programs or variables, and where it does. */
export type Needy = Needs & { path: string; line?: number };

/** What the skills declare and the configured sandbox lacks. */
export async function checkSandbox(skills: Needy[], settings: Settings): Promise<Diagnostic[]> {
  try {
    const lacks = await withScratchSandboxes(settings, (sandboxes) => sandboxes.lacking(operator.tenant, skills));
    return skills.flatMap(({ name, path, line }) =>
      lacks.filter(({ skill }) => skill === name).map(({ code, message }) => warning(path, code, message, line)),
    );
  } catch (error) {
    if (!(error instanceof SkillhostError)) throw error;
    return [warning(".", "sandbox_unavailable", `Declared programs and variables were not checked. ${error.message}`)];
  }
}
