import { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { actingAs } from "../../access/caller.ts";
import { explainError } from "../../db/explain-error.ts";
import { workspaceFile } from "../../events/run-result.ts";
import { Spool } from "../../sandbox/output.ts";
import type { Stream } from "../../sandbox/provider.ts";
import { pacer } from "../../waiting/pacer.ts";
import { errorResponses } from "../errors.ts";
import { actingUser, eventStream, identifier } from "../schemas.ts";
import type { Service } from "../service.ts";
import { listening, openEventStream, sseFrame } from "../sse.ts";

const STREAMS = ["stdout", "stderr"] as const;
/** The runtime reads this much of the output for its notes. The client gets all of it, from the spools. */
const READ_CHARACTERS = 8000;

const body = z.strictObject({
  command: z.string().min(1),
  skills: z.array(z.string()).max(100).optional().describe("name or name@version."),
  stdin: z.string().optional(),
  timeout_seconds: z.number().positive().optional().describe("Up to sandbox.max_timeout_seconds."),
  thread_id: identifier.optional().describe("Created on first use."),
  user: actingUser,
  stream: z.boolean().optional().describe("Answer with server-sent events: `output`, and then `result` or `error`."),
});

const result = z.object({
  thread_id: z.string(),
  exit_code: z.number(),
  stdout: z.string(),
  stderr: z.string(),
  notes: z.array(z.string()).describe("What the runtime adds, such as that the command timed out."),
  files: z.array(workspaceFile),
});

type Ending = Omit<z.infer<typeof result>, Stream>;

export const execRoute: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service: { workspaces } }) => {
  const content = { "application/json": { schema: result }, "text/event-stream": eventStream };
  app.post(
    "/v1/exec",
    {
      schema: {
        tags: ["chat"],
        summary: "Run a command in a thread's sandbox, with no model",
        body,
        response: { 200: { description: "The command's result.", content }, ...errorResponses },
      },
    },
    async (request, reply) => {
      const { user, thread_id, timeout_seconds, stream, ...command } = request.body;
      const spools = { stdout: new Spool(), stderr: new Spool() };
      reply.raw.once("close", () => STREAMS.forEach((name) => spools[name].close()));
      let markPrinted = (): void => {};
      const printed = new Promise<void>((resolve) => (markPrinted = resolve));
      const ending = workspaces
        .exec(actingAs(request.caller, user), {
          ...command,
          threadId: thread_id,
          timeoutSeconds: timeout_seconds,
          shown: READ_CHARACTERS,
          onOutput: (name, text) => (spools[name].write(text), markPrinted()),
          signal: listening(reply),
        })
        .then(({ threadId, exitCode, notes, files }): Ending => ({
          thread_id: threadId,
          exit_code: exitCode,
          notes,
          files,
        }))
        .finally(() => STREAMS.forEach((name) => spools[name].end()));
      if (!stream) {
        const json = Readable.from(asJson(await ending, spools), { objectMode: false });
        request.revoked?.throwIfAborted();
        // Fastify sends a stream as it is, though its types allow only what the schema describes.
        return reply.type("application/json").send(json as never);
      }

      // A refusal comes before any output, and so keeps its status.
      await Promise.race([printed, ending]);
      return openEventStream(reply, async (write) => {
        const relay = async (name: Stream): Promise<void> => {
          for await (const text of textOf(spools[name])) await write(sseFrame({ type: "output", stream: name, text }));
        };
        await Promise.all(STREAMS.map(relay));
        const last = await ending.then(
          (ended) => ({ type: "result", ...ended }),
          (thrown: unknown) => {
            const { code, message, cause } = explainError(thrown);
            if (code === "internal_error") request.log.error({ err: cause }, "request failed");
            return { type: "error", error: { code, message } };
          },
        );
        await write(sseFrame(last));
      });
    },
  );
};

/** JSON takes six characters for a control character, so the answer is never whole in memory. */
async function* asJson(ending: Ending, spools: Record<Stream, Spool>): AsyncGenerator<string> {
  let unsent = JSON.stringify(ending).slice(0, -1);
  for (const name of STREAMS) {
    unsent += `,"${name}":"`;
    for await (const text of textOf(spools[name])) {
      unsent += JSON.stringify(text).slice(1, -1);
      if (unsent.length < READ_CHARACTERS) continue;
      yield unsent;
      unsent = "";
    }
    unsent += '"';
  }
  yield `${unsent}}`;
}

async function* textOf(spool: Spool): AsyncGenerator<string> {
  const decoder = new StringDecoder();
  const pace = pacer();
  for await (const bytes of spool.read()) {
    yield decoder.write(bytes);
    await pace();
  }
}
