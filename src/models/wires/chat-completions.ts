import type { ModelProfile } from "@langchain/core/language_models/profile";
import { createParser } from "eventsource-parser";
import { APIError, type OpenAI } from "openai";
import { openaiClient } from "../openai-client.ts";
import type { Endpoint } from "../providers.ts";
import type { Finish, PendingCall, Reply } from "../reply.ts";
import { readBody, streamFetch } from "../stream-fetch.ts";
import { dataUrl, type Part, textOf, type Turn } from "../prompt.ts";
import type { Wire, WireRequest } from "../wire.ts";

/** One piece of OpenRouter's reasoning, which the model behind it may have signed. */
interface ReasoningDetail {
  type: string;
  index?: number;
  text?: string;
  summary?: string;
  signature?: string;
}

/** OpenAI's delta, and what compatible servers add to it. */
interface Delta extends OpenAI.ChatCompletionChunk.Choice.Delta {
  reasoning?: string | null;
  reasoning_content?: string | null;
  reasoning_details?: ReasoningDetail[] | null;
}

const FINISH: Record<string, Finish> = { length: "length", content_filter: "refused" };

/** OpenAI's own reasoning models, behind a proxy or on Azure. */
const OPENAI_REASONING = /^(o\d|gpt-[5-9])/;

/** OpenRouter, Fireworks, Baseten, and any server that OPENAI_BASE_URL names. */
export async function chatCompletionsWire(endpoint: Endpoint): Promise<Wire> {
  const client = openaiClient(endpoint, streamFetch);
  return {
    name: endpoint.provider === "openai" ? "ChatOpenAI" : endpoint.provider,
    profile: await profileOf(endpoint),
    async send(request, reply) {
      const call = client.chat.completions.create(toBody(request, endpoint), { signal: request.signal });
      const reader = chunkReader(reply);
      await readChunks(await call.asResponse(), reader.read);
      reader.end();
    },
  };
}

/** The SDK's own reader takes several promises for each token, which is a tenth of a turn's cost. */
async function readChunks(response: Response, read: (chunk: OpenAI.ChatCompletionChunk) => void): Promise<void> {
  let done = false;
  const parser = createParser({
    onEvent({ event, data }) {
      done ||= data.startsWith("[DONE]");
      if (done) return;
      const chunk = JSON.parse(data);
      if (event === "error" || chunk.error)
        throw new APIError(undefined, chunk.error ?? chunk, undefined, response.headers);
      read(chunk);
    },
  });
  await readBody(response, (text) => {
    parser.feed(text);
    return done;
  });
  // Some servers leave out the blank line after their last event.
  parser.feed("\n\n");
}

/** LangChain's tables of models are slow to import, so only a name that may be in one is looked up. */
async function profileOf({ provider, model, key }: Endpoint): Promise<ModelProfile> {
  const fields = { model, apiKey: key };
  if (provider === "openrouter") return new (await import("@langchain/openrouter")).ChatOpenRouter(fields).profile;
  if (/^(o\d|gpt-\d)/.test(model)) return new (await import("@langchain/openai")).ChatOpenAI(fields).profile;
  return {};
}

function toBody(
  { system, turns, tools, toolChoice, sampling: { max_tokens, ...sampling } }: WireRequest,
  { provider, model }: Endpoint,
): OpenAI.ChatCompletionCreateParamsStreaming {
  return {
    model,
    messages: [
      ...(system.length > 0 ? [{ role: "system" as const, content: textOf(system) }] : []),
      ...turns.flatMap(toMessages),
    ],
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : undefined,
    tool_choice: toolChoice,
    ...sampling,
    ...(OPENAI_REASONING.test(model) ? { max_completion_tokens: max_tokens } : { max_tokens }),
    // Anthropic caches a prompt only when asked to.
    ...(provider === "openrouter" && model.startsWith("anthropic/") && { cache_control: { type: "ephemeral" } }),
    stream: true,
    stream_options: { include_usage: true },
  };
}

/** Text goes as one string, which every server and chat template takes. */
function toMessages(turn: Turn): OpenAI.ChatCompletionMessageParam | OpenAI.ChatCompletionMessageParam[] {
  switch (turn.role) {
    case "user": {
      const plain = turn.parts.every((part) => part.type === "text");
      return { role: "user", content: plain ? textOf(turn.parts) : turn.parts.map(toPart) };
    }
    case "assistant": {
      if (turn.calls.length === 0) return { role: "assistant", content: turn.text };
      const tool_calls = turn.calls.map(({ id, name, args }) => ({
        id,
        type: "function" as const,
        function: { name, arguments: JSON.stringify(args) },
      }));
      return Object.assign({ role: "assistant" as const, content: turn.text, tool_calls }, turn.replay);
    }
    case "tool":
      return turn.results.map(({ id, text }) => ({ role: "tool", tool_call_id: id, content: text }));
  }
}

function toPart(part: Part): OpenAI.ChatCompletionContentPart {
  if (part.type === "text") return { type: "text", text: part.text };
  return part.mimeType === "application/pdf"
    ? { type: "file", file: { filename: "document.pdf", file_data: dataUrl(part) } }
    : { type: "image_url", image_url: { url: dataUrl(part) } };
}

function chunkReader(reply: Reply): { read: (chunk: OpenAI.ChatCompletionChunk) => void; end(): void } {
  const open = new Map<number, { id: string | undefined; call: PendingCall }>();
  const details: ReasoningDetail[] = [];
  let reasoningContent = false;

  function readDelta(delta: Delta): void {
    reasoningContent ||= Boolean(delta.reasoning_content);
    reply.add("reasoning", delta.reasoning_content || delta.reasoning);
    reply.add("text", delta.content || delta.refusal);
    if (delta.reasoning_details) for (const detail of delta.reasoning_details) mergeDetail(details, detail);
    if (!delta.tool_calls) return;
    for (const { index, id, function: piece } of delta.tool_calls) {
      let entry = open.get(index);
      // Some servers give every call the same index, or none, and only the id tells them apart.
      if (!entry || (id && piece?.name && id !== entry.id))
        open.set(index, (entry = { id, call: reply.addCall(id, "") }));
      entry.call.name ||= piece?.name ?? "";
      entry.call.args += piece?.arguments ?? "";
    }
  }

  return {
    read({ choices, usage }) {
      reply.heard();
      const choice = choices?.[0];
      if (choice?.delta) readDelta(choice.delta);
      const reason: string | null | undefined = choice?.finish_reason;
      if (reason === "error") throw new Error("the provider ended it with an error");
      if (reason) reply.finish = FINISH[reason] ?? "stop";
      if (usage) {
        const cached = usage.prompt_tokens_details?.cached_tokens ?? 0;
        reply.usage = { input: usage.prompt_tokens ?? 0, output: usage.completion_tokens ?? 0, cached };
      }
    },
    /** Models that think between tool calls need that thinking back, in the field that it came in. */
    end() {
      if (reply.calls.length === 0) return;
      if (details.length > 0) reply.replay = { reasoning_details: details };
      else if (reasoningContent) reply.replay = { reasoning_content: reply.reasoning };
    },
  };
}

/** A signature covers the whole text of its block, so the pieces are joined again. */
function mergeDetail(details: ReasoningDetail[], piece: ReasoningDetail): void {
  const last = details.at(-1);
  if (last?.type !== piece.type || last.index !== piece.index || piece.type === "reasoning.encrypted") {
    details.push(piece);
    return;
  }
  if (piece.text) last.text = (last.text ?? "") + piece.text;
  if (piece.summary) last.summary = (last.summary ?? "") + piece.summary;
  if (piece.signature) last.signature = piece.signature;
}
