import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { pageQuery, versionDetail, versionView } from "../../registry/skills-api/views.ts";
import { errorResponses } from "../errors.ts";
import type { Service } from "../service.ts";
import { listOf, skillParams, tags, versionParams } from "./schemas.ts";

const deletedVersion = z.object({
  id: z.string(),
  object: z.literal("skill.version.deleted"),
  deleted: z.boolean(),
  version: z.string(),
});

export const versionRoutes: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service }) => {
  const { skills } = service.registry;
  const page = { tags, querystring: pageQuery, response: { ...errorResponses, 200: listOf(versionView) } };

  app.get(
    "/v1/skill-drafts",
    { schema: { ...page, summary: "List the drafts and held-back versions that wait to be published" } },
    ({ caller, query }) => skills.drafts(caller, query),
  );

  app.get(
    "/v1/skills/:skill/versions",
    { schema: { ...page, summary: "List a skill's versions", params: skillParams } },
    ({ caller, params, query }) => skills.versions(caller, params.skill, query),
  );

  app.get(
    "/v1/skills/:skill/versions/:version",
    {
      schema: {
        tags,
        summary: "Get a version, with its instructions, files and diagnostics",
        params: versionParams,
        response: { ...errorResponses, 200: versionDetail },
      },
    },
    ({ caller, params }) => skills.version(caller, params.skill, params.version),
  );

  app.delete(
    "/v1/skills/:skill/versions/:version",
    {
      schema: {
        tags,
        summary: "Delete a version",
        description: "Not the default or a canary. Deleting a skill's only version deletes the skill.",
        params: versionParams,
        response: { ...errorResponses, 200: deletedVersion },
      },
    },
    async ({ caller, params }) => {
      const { id, version } = await service.disk.evenIfFull(() =>
        skills.deleteVersion(caller, params.skill, params.version),
      );
      return { id, object: "skill.version.deleted" as const, deleted: true, version };
    },
  );
};
