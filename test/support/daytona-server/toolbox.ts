import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import busboy from "busboy";
import type { Machine } from "./machine.ts";

export interface Answer {
  status: number;
  body: unknown;
  headers?: Record<string, string>;
}

const BOUNDARY = "DAYTONA-FILE-BOUNDARY";

export const ok = (body: unknown): Answer => ({ status: 200, body });

export function refusal(statusCode: number, message: string, code?: string): Answer {
  return { status: statusCode, body: { statusCode, message, code, timestamp: new Date().toISOString() } };
}

async function execute(machine: Machine, request: IncomingMessage, env: object): Promise<Answer> {
  const { command, timeout } = (await json(request)) as { command?: string; timeout?: number };
  if (!command?.trim()) return refusal(400, "bad request: command cannot be empty or whitespace-only", "BAD_REQUEST");
  const answer = await machine.ask("POST", "", JSON.stringify({ command, timeout, env })).catch(() => undefined);
  if (!answer) return refusal(502, "The sandbox closed the connection.");
  const result = JSON.parse(answer.content.toString());
  return result === "timeout"
    ? refusal(408, "request timeout: command execution timeout", "REQUEST_TIMEOUT")
    : ok(result);
}

async function upload(machine: Machine, request: IncomingMessage): Promise<Answer> {
  const paths = new Map<string, string>();
  const writes: Promise<{ path: string; error?: string }>[] = [];
  const form = busboy({ headers: request.headers });
  form.on("field", (name, value) => paths.set(name.replace(/path$/, "file"), value));
  form.on("file", (name, content) => {
    const path = paths.get(name)!;
    const written = machine.ask("PUT", path, content);
    writes.push(written.then(({ ok, content }) => ({ path, ...(!ok && { error: `${path}: ${content.toString()}` }) })));
    writes.at(-1)!.catch(() => form.destroy());
  });
  await pipeline(request, form);
  const files = await Promise.all(writes);
  const errors = files.flatMap(({ error }) => error ?? []);
  return errors.length > 0 ? { status: 400, body: { errors } } : ok({ files });
}

async function download(machine: Machine, request: IncomingMessage): Promise<Answer> {
  const { paths } = (await json(request)) as { paths: string[] };
  const head = (name: string, path: string, type: string) =>
    `--${BOUNDARY}\r\nContent-Disposition: form-data; name="${name}"; filename="${path}"\r\nContent-Type: ${type}\r\n\r\n`;
  async function* parts() {
    for (const path of paths) {
      const { ok, content } = await machine.ask("GET", path);
      if (ok) yield* [head("file", path, "application/octet-stream"), content];
      else {
        const { body } =
          content.toString() === "EISDIR"
            ? refusal(400, `invalid file path: path points to a directory: ${path}`, "INVALID_FILE_PATH")
            : refusal(404, `file not found: ${path}`, "FILE_NOT_FOUND");
        yield head("error", path, "application/json; charset=utf-8") + JSON.stringify(body);
      }
      yield "\r\n";
    }
    yield `--${BOUNDARY}--\r\n`;
  }
  const headers = { "content-type": `multipart/form-data; boundary=${BOUNDARY}` };
  return { status: 200, body: Readable.from(parts()), headers };
}

async function makeFolder(machine: Machine, request: IncomingMessage): Promise<Answer> {
  const { ok, content } = await machine.ask("MKCOL", new URLSearchParams(request.url!.split("?")[1]).get("path")!);
  return ok ? { status: 201, body: {} } : refusal(400, content.toString());
}

/** The routes of the toolbox API that skillhost and its example use. `env` is that of new processes. */
export function answerToolbox(machine: Machine, route: string, request: IncomingMessage, env: object) {
  if (route === "POST /process/execute") return execute(machine, request, env);
  if (route === "POST /files/folder") return makeFolder(machine, request);
  if (route === "POST /files/bulk-upload") return upload(machine, request);
  if (route === "POST /files/bulk-download") return download(machine, request);
  return refusal(404, `The local server does not play ${route}.`);
}
