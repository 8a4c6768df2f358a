import { type StructuredTool, tool } from "@langchain/core/tools";
import type { ToolRuntime } from "langchain";
import { z } from "zod";
import { scopeOf } from "../scope.ts";
import type { PageReader } from "./page-reader.ts";
import { provenanceChecks, recordLinks } from "./provenance.ts";
import type { FetchSettings } from "./settings.ts";

const schema = z.object({
  url: z.string(),
  offset: z.int().min(0).optional().describe("Where to go on in a page that was cut."),
});

export function fetchUrlTool(settings: FetchSettings): StructuredTool {
  const checkFor = provenanceChecks(settings);
  let reader: Promise<PageReader> | undefined;

  async function fetchUrl({ url, offset = 0 }: z.infer<typeof schema>, runtime: ToolRuntime): Promise<string> {
    const scope = scopeOf(runtime);
    const { signal, progress } = scope.turn;
    const check = await checkFor(scope, progress.decisions.has(runtime.toolCallId));
    reader ??= import("./page-reader.ts").then(({ createPageReader }) => createPageReader(settings));
    const text = await (await reader)(url, check, signal);
    // Half of a surrogate pair is left for the next part.
    const part = text.slice(offset, offset + settings.max_characters).replace(/\p{Surrogate}$/u, "");
    const end = offset + part.length;
    // A link may start in the part before, or end in the next.
    await recordLinks(scope, text.slice(Math.max(0, offset - 2000), end + 2000));
    return end < text.length
      ? `${part}\n[Cut at ${end} of ${text.length} characters. For more, pass offset ${end}.]`
      : part;
  }

  const rule = settings.hosts.includes("*")
    ? ""
    : " It reaches hosts that the user, the operator or a loaded skill named, and links copied exactly from a fetched page or a search result.";
  return tool(fetchUrl, {
    name: "fetch_url",
    description: `Fetches a public web page or API answer as text.${rule}`,
    schema,
    verboseParsingErrors: true,
  });
}
