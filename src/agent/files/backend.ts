import { CompositeBackend } from "deepagents";
import { SkillsBackend } from "../../registry/skills-backend.ts";
import type { Scope } from "../scope.ts";
import { agentFiles } from "./agent-files.ts";
import { FilesBackend } from "./files-backend.ts";

/** Where each path of the file tools leads. Only the paths that no route takes touch the sandbox. */
export function createBackend(scope: Scope): CompositeBackend {
  const { owner, threadId, sandbox } = scope.turn;
  const stored = (folder: string): FilesBackend =>
    new FilesBackend(agentFiles(scope.parts.db, { owner, threadId, folder }));

  return new CompositeBackend(sandbox.files, {
    "/skills/": new SkillsBackend(scope.snapshot),
    "/memories/": scope.shared.memoryBackend,
    "/large_tool_results/": stored("/large_tool_results/"),
    "/conversation_history/": stored("/conversation_history/"),
  });
}
