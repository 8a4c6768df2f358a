import type { ToolCallRequest } from "langchain";
import { builtInTools } from "../events/built-in-tools.ts";
import type { ToolCall } from "../events/run-result.ts";
import { withPlainPaths } from "./files/plain-paths.ts";
import type { Scope } from "./scope.ts";
import { langChainTool, scriptOf, skillThatLists, unlockedTools } from "./tools/skill-tools.ts";

type Tool = ToolCallRequest["tool"];
type Verdict =
  | { type: "deny"; message: string }
  /** `args` are the arguments as the policy saw them, and as the tool must get them. */
  | { type: "allow" | "approval"; tool: Tool; args: ToolCall["arguments"] };

/** The one gate for every tool call: an agent's, a subagent's and the interpreter's. */
export async function authorize(scope: Scope, call: Omit<ToolCall, "call_id">, builtIn: Tool): Promise<Verdict> {
  const { name } = call;
  if (builtIn && !scope.definition.mayCall(name)) return { type: "deny", message: `This agent may not call ${name}.` };
  const tool = builtIn ?? (await findUnlocked(scope, name));
  if (!tool) return { type: "deny", message: explainUnknown(scope, name) };
  const args = await withPlainPaths(scope, name, call.arguments);
  const { loaded, read } = scope.skillsInUse;
  const script = builtIn ? undefined : await scriptOf(scope, name);
  const verdict = scope.parts.policy.decide(
    { name, arguments: args, script, skills: [...loaded, ...read] },
    await scope.loadedInRun(),
  );
  return verdict.type === "deny" ? verdict : { type: verdict.type, tool, args };
}

async function findUnlocked(scope: Scope, name: string): Promise<Tool> {
  const found = (await unlockedTools(scope)).find((unlocked) => unlocked.name === name);
  // These check their own input. LangChain would run a schema's patterns first, with no time limit.
  return found && langChainTool({ ...found, input: { type: "object" } });
}

function explainUnknown(scope: Scope, name: string): string {
  if (builtInTools.has(name)) return `${name} cannot be called from here.`;
  const skill = skillThatLists(scope, name);
  if (skill && scope.skillsInUse.loaded.includes(skill)) {
    return `The tool ${name}, which the skill ${skill} lists, is not available now: nothing provides it, its server is down or closed to this tenant or skill, or its input schema is not valid.`;
  }
  if (skill) return `The tool ${name} belongs to the skill ${skill}. Call load_skill with that name first.`;
  if (scope.snapshot.get(name)?.modelInvocable)
    return `${name} is a skill, not a tool. Call load_skill with that name.`;
  return `There is no tool ${name}. Use one of the tools that you were offered.`;
}
