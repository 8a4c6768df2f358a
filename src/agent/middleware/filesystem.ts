import type { StructuredTool } from "@langchain/core/tools";
import { createFilesystemMiddleware } from "deepagents";
import { type AgentMiddleware, createMiddleware } from "langchain";
import { scopeOf } from "../scope.ts";

/** The stock ones ask for needless calls, and promise checks and media types that these backends do not have. */
const customToolDescriptions = {
  ls: "List a folder.",
  read_file:
    "Read a text file, an image or a PDF. Text comes 100 lines at a time unless you raise `limit`. A first line `@@ … @@` is a header, not part of the file.",
  write_file: "Create a text file with its folders, or replace it whole.",
  edit_file: "Replace exact text in a file. `old_string` must occur once, unless `replace_all` is set.",
  delete: "Delete a file, or a folder with all that is in it. It cannot be undone.",
  glob: "Find files by a pattern such as `**/*.py`. Give `path`, or every skill is searched too.",
  grep: "Find literal text, not a regular expression, in files. Give `path`, or every skill is searched too.",
};

/** deepagents' file tools with our `execute`, and its offloading of large results, without its graph node and state. */
export function filesystemMiddleware(execute: StructuredTool): { tools: AgentMiddleware; offloading: AgentMiddleware } {
  const stock = createFilesystemMiddleware({
    backend: (runtime) => scopeOf(runtime).backend,
    tools: ["ls", "read_file", "write_file", "edit_file", "delete", "glob", "grep"],
    customToolDescriptions,
  });
  // The stock hook reads none of the state that its type asks for.
  const offload = stock.wrapToolCall as NonNullable<AgentMiddleware["wrapToolCall"]>;
  return {
    tools: createMiddleware({ name: stock.name, tools: [...(stock.tools ?? []), execute] }),
    offloading: createMiddleware({
      name: "OffloadingMiddleware",
      wrapToolCall: (request, handler) =>
        request.toolCall.name === "load_skill" ? handler(request) : offload(request, handler),
    }),
  };
}
