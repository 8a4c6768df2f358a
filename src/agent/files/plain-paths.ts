import type { ToolCall } from "../../events/run-result.ts";
import { plainPath } from "../../sandbox/files/paths.ts";
import { installedPath } from "../../skills/paths.ts";
import type { Scope } from "../scope.ts";

const READING_TOOLS = new Set(["ls", "read_file", "glob", "grep"]);
const FILE_TOOLS = new Set([...READING_TOOLS, "write_file", "edit_file", "delete"]);

/** Paths are routed by how they start, so the policy and the tool agree on a file only if both get one spelling. */
export async function withPlainPaths(
  scope: Scope,
  tool: string,
  args: ToolCall["arguments"],
): Promise<ToolCall["arguments"]> {
  if (!FILE_TOOLS.has(tool)) return args;
  const plain = { ...args };
  for (const key of ["file_path", "path"]) {
    if (typeof args[key] !== "string") continue;
    const path = plainPath(args[key]);
    plain[key] = READING_TOOLS.has(tool) ? await readablePath(scope, path) : path;
  }
  return plain;
}

/** A path such as .github/skills/NAME/… is the skill's, unless the workspace has it. */
async function readablePath({ snapshot, turn }: Scope, path: string): Promise<string> {
  const installed = installedPath(path);
  if (!installed || installed === path || !snapshot.get(installed.split("/")[2] ?? "")) return path;
  return (await turn.sandbox.files.ls(path)).error ? installed : path;
}
