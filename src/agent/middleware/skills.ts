import { SystemMessage } from "@langchain/core/messages";
import { type AgentMiddleware, createMiddleware } from "langchain";
import { withoutTags } from "../../text/xml.ts";
import { type Scope, scopeOf } from "../scope.ts";
import { loadSkillTool, searchSkillsTool } from "../tools/catalog-tools.ts";

const MEMORY =
  "# Memory\n\nFiles in /memories last beyond this task, and /memories/AGENTS.md is shown here once it exists. When you learn something lasting about the user or their wishes, add it there.";

/** Takes the place of the stock middleware of this name. It keeps no state and adds no graph node. */
export function skillsMiddleware(): AgentMiddleware {
  return createMiddleware({
    name: "SkillsMiddleware",
    tools: [loadSkillTool(), searchSkillsTool((runtime) => scopeOf(runtime).snapshot)],
    async wrapModelCall(request, handler) {
      const scope = scopeOf(request.runtime);
      scope.systemPrompt ??= await systemPrompt(scope);
      const text = [request.systemMessage.text, scope.systemPrompt].filter(Boolean).join("\n\n");
      return handler({ ...request, systemMessage: new SystemMessage(text) });
    },
  });
}

/** What changes least comes first, for the providers' prompt caches. */
async function systemPrompt({ catalog, turn, shared, definition }: Scope): Promise<string> {
  const deployment = turn.snapshot.memory.trim();
  const user = turn.sandbox.mask(await shared.memoryBackend.text("/AGENTS.md")).trim();
  return [
    catalog.text,
    definition.mayCall("write_file") && MEMORY,
    deployment && `<deployment_memory>\n${deployment}\n</deployment_memory>`,
    user && `<user_memory>\n${withoutTags(user)}\n</user_memory>`,
    turn.options.instructions,
  ]
    .filter(Boolean)
    .join("\n\n");
}
