import { SkillhostError } from "../../errors/skillhost-error.ts";
import type { Tool } from "./tool.ts";

/** The same tool, refusing arguments that do not fit its schema. */
export function checkingInput(tool: Tool): Tool {
  return {
    ...tool,
    async call(args, context) {
      const { compileSchema } = await import("../../checks/json-schema.ts");
      const faults = await compileSchema(tool.input)(args);
      if (faults.length === 0) return tool.call(args, context);
      throw new SkillhostError(400, "invalid_input", `Wrong arguments for ${tool.name}: ${faults.join("; ")}.`);
    },
  };
}
