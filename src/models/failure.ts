import { messageOf, SkillhostError } from "../errors/skillhost-error.ts";
import type { Endpoint } from "./providers.ts";

/** The wording of OpenAI, vLLM and OpenRouter, Anthropic, Gemini, llama.cpp, Ollama and Fireworks. */
const OVERFLOW =
  /context_length_exceeded|maximum context length|exceed\w* (the )?(\w+ )?context|context size has been exceeded|prompt (is )?too long|input tokens? (count )?(\(\d+\) )?exceed|longer than the model's context/i;

/** Errors that arrive inside a stream have a name in place of a status. */
const STATUS_BY_NAME: Record<string, number> = {
  server_error: 500,
  api_error: 500,
  overloaded_error: 529,
  rate_limit_error: 429,
  rate_limit_exceeded: 429,
  invalid_request_error: 400,
};

/** What the SDKs' errors may carry. */
interface SdkError {
  status?: number;
  status_code?: number;
  code?: unknown;
  type?: string;
  headers?: Headers;
}

interface Failure {
  error: SkillhostError;
  /** Whether the same request may succeed later. */
  passing: boolean;
  /** Whether it may succeed without its images and PDFs, or without the thinking that it sends back. */
  blames: { media: boolean; replay: boolean };
}

/** Says what went wrong in a provider's SDK and how to mend it. `started`: some of the answer had arrived. */
export function explain(thrown: unknown, endpoint: Endpoint, started: boolean): Failure {
  const { spec, keyVariable, urlVariable } = endpoint;
  const sdk: SdkError = Object(thrown);
  const status =
    sdk.status ??
    sdk.status_code ??
    (typeof sdk.code === "number" ? sdk.code : (STATUS_BY_NAME[String(sdk.code)] ?? STATUS_BY_NAME[sdk.type ?? ""]));
  const said = detail(thrown, endpoint);
  // The SDK's error is not kept as the cause: it may hold the key, and causes are logged.
  const failure = (httpStatus: number, code: string, message: string, passing = false): Failure => ({
    error: new SkillhostError(httpStatus, code, message, { retryAfterSeconds: retryAfter(sdk) }),
    passing,
    blames: {
      // llama.cpp says so with a 500.
      media: status === 413 || (status !== 429 && /image|vision|multi-?modal|pdf/i.test(said)),
      replay: code === "model_bad_request" && /signature|thinking|reasoning|encrypted/i.test(said),
    },
  });

  if (status === 401 || status === 403 || /API key (not valid|expired)/.test(said)) {
    // Providers quote a part of a wrong key, so a 401's text is not passed on.
    const reason = status === 403 ? ` It said: ${said}` : "";
    return failure(502, "model_auth", `The provider of ${spec} refused the key. Check ${keyVariable}.${reason}`);
  }
  if (status === 402 || sdk.code === "insufficient_quota" || /credit balance is too low/.test(said)) {
    return failure(502, "model_quota", `The account behind ${keyVariable} has no credit left for ${spec}: ${said}`);
  }
  if (status === 429) return failure(429, "model_rate_limited", `${spec} is over its rate limit: ${said}`, true);
  if (sdk.code === "context_length_exceeded" || OVERFLOW.test(said)) {
    const message = `The conversation does not fit the context of ${spec}. Start a new thread, or give the model's size in models.context_tokens: ${said}`;
    return failure(400, "model_context_overflow", message);
  }
  if (status === 404) {
    return failure(502, "model_not_found", `${spec} was not found. Check SKILLHOST_MODEL and ${urlVariable}: ${said}`);
  }
  if (status !== undefined && status < 500 && status !== 408) {
    return failure(502, "model_bad_request", `${spec} rejected the request: ${said}`);
  }
  if (status !== undefined) return failure(503, "model_unavailable", `${spec} is unavailable: ${said}`, true);
  if (started) return failure(502, "model_stream_broken", `The answer of ${spec} broke off: ${said}`, true);
  const origin = new URL(endpoint.url).origin;
  return failure(503, "model_unavailable", `${spec} gave no answer at ${origin}. Check ${urlVariable}: ${said}`, true);
}

/** The innermost message, since SDKs wrap "connect ECONNREFUSED" in "Connection error". */
function detail(thrown: unknown, { key, url }: Endpoint): string {
  let inner = thrown;
  while (inner instanceof Error && inner.cause instanceof Error && inner.cause.message) inner = inner.cause;
  return messageOf(inner)
    .replace(/\s*Troubleshooting URL:.*/s, "")
    .replaceAll(url, "<base URL>")
    .replaceAll(key.length >= 8 ? key : `Bearer ${key}`, "<key>")
    .slice(0, 500);
}

function retryAfter({ headers }: SdkError): number | undefined {
  const value = headers?.get("retry-after");
  if (!value) return undefined;
  const seconds = Number.isNaN(Number(value)) ? (Date.parse(value) - Date.now()) / 1000 : Number(value);
  return Number.isNaN(seconds) ? undefined : Math.max(0, Math.ceil(seconds));
}
