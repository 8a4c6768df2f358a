import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { messageOf } from "../errors/skillhost-error.ts";
import { errorResponses } from "./errors.ts";
import type { Service } from "./service.ts";

const tags = ["status"];
const response = { 200: z.object({ status: z.literal("ok") }), ...errorResponses };
const ok = { status: "ok" } as const;

const agent = z.object({
  name: z.string(),
  description: z.string(),
  model: z.string().optional(),
  problem: z.string().optional().describe("Why it cannot answer, when it has no model."),
});

export const statusRoutes: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service }) => {
  app.get(
    "/healthz",
    { config: { public: true }, schema: { tags, summary: "The process is alive", response } },
    async () => ok,
  );

  app.get(
    "/readyz",
    { config: { public: true }, schema: { tags, summary: "The server can take work", response } },
    async () => {
      await service.checkReady();
      return ok;
    },
  );

  app.get(
    "/metrics",
    { config: { metrics: true, gives: "text/plain" }, schema: { tags, summary: "Prometheus metrics" } },
    async (_request, reply) => reply.type(service.metrics.contentType).send(await service.metrics.text()),
  );

  app.get(
    "/v1/agents",
    {
      schema: {
        tags,
        summary: "List the agents",
        response: { 200: z.object({ data: z.array(agent) }), ...errorResponses },
      },
    },
    async () => ({
      data: service.agents.all.map((definition) => {
        const { name, description } = definition;
        try {
          return { name, description, model: service.agents.modelOf(definition) };
        } catch (error) {
          return { name, description, problem: messageOf(error) };
        }
      }),
    }),
  );
};
