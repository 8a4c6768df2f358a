import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { finished } from "node:stream";
import { text } from "node:stream/consumers";

type Body = AsyncIterable<Buffer> & { message: IncomingMessage };

/**
 * The `fetch` that an SDK streams an answer with. Its body is Node's own stream, which the SDKs of OpenAI and Anthropic
 * take as well as a web stream, at about 60% of the CPU.
 */
export async function streamFetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const message = await send(new URL(input instanceof Request ? input.url : input), init);
  const { statusCode: status = 500, headers } = message;
  // Only set-cookie is a list, and nothing reads it.
  const head = { status, headers: headers as Record<string, string> };
  if (status >= 300) return new Response((await text(message)) || null, head);
  return Object.defineProperty(new Response(null, head), "body", { value: bodyOf(message) });
}

/** Hands over the text of a response from `streamFetch` as it arrives, until `read` returns true. It costs no promise a piece. */
export function readBody({ body }: Response, read: (text: string) => boolean): Promise<void> {
  const { message } = body as unknown as Body;
  return new Promise((resolve, reject) => {
    finished(message, (error) => (error ? reject(error) : resolve()));
    const decoder = new TextDecoder();
    message.on("data", function onData(bytes: Buffer) {
      try {
        if (!read(decoder.decode(bytes, { stream: true }))) return;
        resolve();
      } catch (error) {
        reject(error);
      }
      message.off("data", onData);
    });
  });
}

function send(url: URL, init: RequestInit): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const { method, headers, body, signal } = init;
    signal?.throwIfAborted();
    const request = (url.protocol === "https:" ? https : http).request(url, {
      method,
      headers: Object.fromEntries(headers instanceof Headers ? headers : new Headers(headers)),
    });
    // Node's own `signal` option raises an error that nothing can catch when the response has just ended.
    const abort = (): void => void request.destroy();
    signal?.addEventListener("abort", abort);
    request.once("close", () => signal?.removeEventListener("abort", abort));

    let answered = false;
    request.once("response", (message) => {
      answered = true;
      resolve(message);
    });
    request.on("error", (error: NodeJS.ErrnoException) => {
      // A server may close a kept connection just as it is used again. llama.cpp does after every stream.
      const stale = !answered && request.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
      if (stale) send(url, init).then(resolve, reject);
      else reject(error);
    });
    // Node would go over a string twice: to count its bytes, and to write them.
    request.end(typeof body === "string" ? Buffer.from(body) : body);
  });
}

/** An SDK stops at the last event, perhaps before the response ends. Draining it keeps the connection for reuse. */
function bodyOf(message: IncomingMessage): Body {
  return {
    message,
    [Symbol.asyncIterator]() {
      const chunks = message.iterator({ destroyOnReturn: false });
      return {
        next: () => chunks.next(),
        async return() {
          await chunks.return?.();
          message.resume();
          return { done: true, value: undefined };
        },
      };
    },
  };
}
