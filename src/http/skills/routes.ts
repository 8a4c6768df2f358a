import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { diffView, skillQuery, skillView } from "../../registry/skills-api/views.ts";
import { errorResponses } from "../errors.ts";
import type { Service } from "../service.ts";
import { contentRoutes } from "./content-routes.ts";
import { releaseRoutes } from "./release-routes.ts";
import { listOf, skillParams, tags, versionText } from "./schemas.ts";
import { uploadRoutes } from "./upload-routes.ts";
import { versionRoutes } from "./version-routes.ts";

/** OpenAI's Skills API, and what skillhost adds to it. */
export const skillRoutes: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service }) => {
  const { skills } = service.registry;
  for (const routes of [uploadRoutes, versionRoutes, contentRoutes, releaseRoutes]) {
    await app.register(routes, { service });
  }

  app.get(
    "/v1/skills",
    {
      schema: {
        tags,
        summary: "List skills",
        querystring: skillQuery,
        response: { ...errorResponses, 200: listOf(skillView) },
      },
    },
    ({ caller, query }) => skills.list(caller, query),
  );

  app.get(
    "/v1/skills/:skill",
    { schema: { tags, summary: "Get a skill", params: skillParams, response: { ...errorResponses, 200: skillView } } },
    ({ caller, params }) => skills.get(caller, params.skill),
  );

  app.delete(
    "/v1/skills/:skill",
    {
      schema: {
        tags,
        summary: "Delete a skill with all its versions",
        description: "A source that still has it adds it again at the next seed. To keep it out, disable it.",
        params: skillParams,
        response: {
          ...errorResponses,
          200: z.object({ id: z.string(), object: z.literal("skill.deleted"), deleted: z.boolean() }),
        },
      },
    },
    async ({ caller, params }) => {
      const { id } = await service.disk.evenIfFull(() => skills.delete(caller, params.skill));
      return { id, object: "skill.deleted" as const, deleted: true };
    },
  );

  app.get(
    "/v1/skills/:skill/diff",
    {
      schema: {
        tags,
        summary: "Compare two versions",
        params: skillParams,
        querystring: z.object({ from: versionText, to: versionText.default("default") }),
        response: { ...errorResponses, 200: diffView },
      },
    },
    ({ caller, params, query }) => skills.diff(caller, params.skill, query.from, query.to),
  );
};
