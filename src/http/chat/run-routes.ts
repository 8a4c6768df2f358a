import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { actingAs } from "../../access/caller.ts";
import { decision, runResult, runStatus } from "../../events/run-result.ts";
import { errorResponses } from "../errors.ts";
import { actingUser, eventStream, identifier, idParams as params, lastEventId, pageLimit } from "../schemas.ts";
import type { Service } from "../service.ts";
import { streamRun } from "../sse.ts";
import { answer, delivery, renderEvent, runResponses } from "./answer.ts";

const tags = ["runs"];
const response = { 200: runResult, ...errorResponses };

const listedRun = runResult
  .partial({ text: true, files: true })
  .extend({
    error: z.object({ code: z.string(), message: z.string().optional() }).optional(),
    user: z.string(),
    created_at: z.number(),
  })
  .describe("Another user's run has its content only while it waits or needs review.");

export const runRoutes: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service: { runs } }) => {
  app.get(
    "/v1/runs",
    {
      schema: {
        tags,
        summary: "List the runs in one status, such as those that need review",
        querystring: z.object({
          status: runStatus,
          limit: pageLimit,
          after: identifier.optional().describe("The last run_id of the page before."),
        }),
        response: {
          200: z.object({ data: z.array(listedRun) }),
          ...errorResponses,
        },
      },
    },
    async ({ caller, query }) => ({ data: await runs.list(caller, query) }),
  );

  app.get("/v1/runs/:id", { schema: { tags, summary: "Get a run", params, response } }, (request) =>
    runs.get(request.caller, request.params.id),
  );

  app.get(
    "/v1/runs/:id/events",
    {
      schema: {
        tags,
        summary: "Stream a run's events: those after Last-Event-ID, then live ones",
        params,
        headers: z.looseObject({ "last-event-id": lastEventId }),
        response: {
          200: { description: "The events.", content: { "text/event-stream": eventStream } },
          ...errorResponses,
        },
      },
    },
    async (request, reply) =>
      streamRun(
        reply,
        await runs.attach(request.caller, request.params.id),
        renderEvent,
        request.headers["last-event-id"],
      ),
  );

  app.post("/v1/runs/:id/cancel", { schema: { tags, summary: "Stop a run", params, response } }, (request) =>
    runs.cancel(request.caller, request.params.id),
  );

  app.post(
    "/v1/runs/:id/decisions",
    {
      schema: {
        tags,
        summary: "Approve, edit or reject what a run waits for",
        params,
        body: z.strictObject({ decisions: z.array(decision).min(1), user: actingUser, ...delivery }),
        response: runResponses,
      },
    },
    async (request, reply) => {
      const caller = actingAs(request.caller, request.body.user);
      const run = await runs.decide(caller, request.params.id, request.body.decisions);
      return answer(reply, run, request.body, () => runs.get(caller, run.id));
    },
  );
};
