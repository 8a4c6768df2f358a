import type { Logger } from "pino";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { within } from "../waiting/within.ts";
import type { TracingSettings } from "./settings.ts";

const SWITCH = /^LANG(SMITH|CHAIN)_TRACING(_V2)?$/;
const CONNECTION = /^LANG(SMITH|CHAIN)_(API_KEY|ENDPOINT|PROJECT|WORKSPACE_ID)$/;
const FLUSH_MS = 10_000;

/** Says in the log whether conversations go to LangSmith. Gives the function that sends what is still queued. */
export function startLangSmith(
  { langsmith }: TracingSettings,
  env: NodeJS.ProcessEnv,
  log: Logger,
): () => Promise<void> {
  if (process.env.LANGCHAIN_VERBOSE === "true") {
    // LangChain has no way to turn this off for one graph.
    delete process.env.LANGCHAIN_VERBOSE;
    log.warn("LANGCHAIN_VERBOSE is turned off in this process, because it would print whole conversations.");
  }
  if (!langsmith) {
    const ignored = Object.keys(env).find((name) => SWITCH.test(name) && env[name] === "true");
    if (ignored) log.info(`${ignored} is ignored. Only tracing.langsmith in skillhost.yaml sends traces to LangSmith.`);
    return async () => {};
  }
  const endpoint = URL.parse(env.LANGSMITH_ENDPOINT ?? env.LANGCHAIN_ENDPOINT ?? "https://api.smith.langchain.com");
  if (!endpoint || !(env.LANGSMITH_API_KEY ?? env.LANGCHAIN_API_KEY)) {
    const cause = endpoint ? "LANGSMITH_API_KEY is not set" : "LANGSMITH_ENDPOINT is not a URL";
    throw new SkillhostError(500, "invalid_setting", `tracing.langsmith is on, but ${cause}.`);
  }
  // LangSmith's client reads only process.env, which lacks what came from .env.
  for (const [name, value] of Object.entries(env)) if (CONNECTION.test(name) && value) process.env[name] = value;
  log.warn(`Whole conversations are sent to LangSmith at ${endpoint.host}, because tracing.langsmith is on.`);
  return async () => {
    const { awaitAllCallbacks } = await import("@langchain/core/callbacks/promises");
    await within(FLUSH_MS, awaitAllCallbacks());
  };
}
