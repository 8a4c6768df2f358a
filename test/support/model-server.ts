import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export interface Reply {
  /** A list is sent as one chunk per item. */
  text?: string | string[];
  reasoning?: string | string[];
  /** A string for `args` is sent as it is, to play malformed JSON. */
  calls?: { name: string; args: object | string; id?: string }[];
  /** An HTTP failure: its status, and the message in its body. */
  status?: number;
  error?: string;
  headers?: Record<string, string>;
  /** Drops the connection after this many chunks. */
  breakAfter?: number;
  /** The pause between chunks. */
  delayMs?: number;
  /** Each chunk waits for this, so a test can hold an answer half-way. */
  beforeChunk?(index: number): unknown;
  finishReason?: string;
  /** The size of the context that the reply reports. */
  promptTokens?: number;
}

export interface ModelRequest {
  model: string;
  messages: { role: string; content: any; tool_calls?: any[]; tool_call_id?: string }[];
  tools?: { type: "function"; function: { name: string; description: string; parameters: any } }[];
  stream?: boolean;
  [field: string]: any;
}

export type Script = Reply[] | ((request: ModelRequest, headers: IncomingHttpHeaders) => Reply | Promise<Reply>);

export interface ModelServer {
  url: string;
  env: { SKILLHOST_MODEL: string; OPENAI_API_KEY: string; OPENAI_BASE_URL: string };
  requests: ModelRequest[];
  /** How many requests the client gave up on before their reply ended. */
  readonly aborted: number;
  close(): Promise<void>;
}

/** The usage that a reply reports by default. */
const USAGE = {
  prompt_tokens: 100,
  completion_tokens: 10,
  total_tokens: 110,
  prompt_tokens_details: { cached_tokens: 40 },
};

/** A scripted model that speaks OpenAI Chat Completions on loopback. */
export async function startModelServer(script: Script): Promise<ModelServer> {
  const requests: ModelRequest[] = [];
  let received = 0;
  let aborted = 0;

  async function answer(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    let dropped = false;
    response.on("close", () => {
      if (!response.writableFinished && !dropped) aborted++;
    });
    try {
      const request = (await json(incoming)) as ModelRequest;
      requests.push(request);
      const number = ++received;
      const reply = Array.isArray(script) ? script[number - 1] : await script(request, incoming.headers);
      if (!reply) throw new Error(`The script has no reply for request ${number}.`);
      dropped = reply.breakAfter !== undefined;
      await send(response, request, reply, number);
    } catch (error) {
      // 400, so that a fault in the script is not retried.
      if (response.headersSent) response.destroy();
      else fail(response, { status: 400, error: String(error) });
    }
  }

  const server = createServer((incoming, response) => void answer(incoming, response));
  server.keepAliveTimeout = 600_000;
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;

  return {
    url,
    env: { SKILLHOST_MODEL: "openai:scripted", OPENAI_API_KEY: "sk-scripted", OPENAI_BASE_URL: url },
    requests,
    get aborted() {
      return aborted;
    },
    async close() {
      server.closeAllConnections();
      await once(server.close(), "close");
    },
  };
}

function fail(response: ServerResponse, reply: Reply): void {
  response.writeHead(reply.status ?? 500, { "content-type": "application/json", ...reply.headers });
  response.end(JSON.stringify({ error: { message: reply.error ?? "Scripted failure." } }));
}

async function send(response: ServerResponse, request: ModelRequest, reply: Reply, number: number): Promise<void> {
  if (reply.status !== undefined || reply.error !== undefined) return fail(response, reply);

  const head = { id: `chatcmpl-${number}`, created: 1, model: request.model };
  const text = [reply.text ?? []].flat();
  const reasoning = [reply.reasoning ?? []].flat();
  const calls = (reply.calls ?? []).map(({ name, args, id }, index) => ({
    id: id ?? `call_${number}_${index}`,
    type: "function",
    function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  }));
  const finish_reason = reply.finishReason ?? (calls.length > 0 ? "tool_calls" : "stop");
  const { promptTokens = USAGE.prompt_tokens } = reply;
  const usage = { ...USAGE, prompt_tokens: promptTokens, total_tokens: promptTokens + USAGE.completion_tokens };

  if (!request.stream) {
    const message = {
      role: "assistant",
      content: text.join("") || null,
      ...(reasoning.length > 0 && { reasoning_content: reasoning.join("") }),
      ...(calls.length > 0 && { tool_calls: calls }),
    };
    const choices = [{ index: 0, message, finish_reason }];
    response.writeHead(200, { "content-type": "application/json", ...reply.headers });
    response.end(JSON.stringify({ ...head, object: "chat.completion", choices, usage }));
    return;
  }

  const deltas = [
    ...reasoning.map((reasoning_content) => ({ reasoning_content })),
    ...text.map((content) => ({ content })),
    ...calls.flatMap((call, index) => [
      { tool_calls: [{ ...call, index, function: { ...call.function, arguments: "" } }] },
      { tool_calls: [{ index, function: { arguments: call.function.arguments } }] },
    ]),
  ];
  const event = (body: object): string =>
    `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...body })}\n\n`;
  const chunk = (delta: object, finish_reason: string | null = null): string =>
    event({ choices: [{ index: 0, delta, finish_reason }] });

  response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
  response.write(chunk({ role: "assistant", content: "" }));
  for (const [index, delta] of deltas.slice(0, reply.breakAfter).entries()) {
    if (index > 0 && reply.delayMs) await sleep(reply.delayMs);
    if (reply.beforeChunk) await reply.beforeChunk(index);
    if (response.destroyed) return;
    response.write(chunk(delta));
  }
  if (reply.breakAfter !== undefined) {
    response.write(": dropped\n\n", () => response.socket?.end());
    return;
  }
  response.write(chunk({}, finish_reason));
  if (request.stream_options?.include_usage) response.write(event({ choices: [], usage }));
  response.end("data: [DONE]\n\n");
}
