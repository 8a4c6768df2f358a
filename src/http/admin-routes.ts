import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { keyRoles } from "../access/caller.ts";
import { keyLimits } from "../access/settings.ts";
import { errorResponses } from "./errors.ts";
import { pageLimit, periodQuery } from "./schemas.ts";
import type { Service } from "./service.ts";

const tags = ["access"];

const whose = { tenant: z.string(), key_id: z.string().describe('"" for the operator.'), user: z.string() };

const me = z.object({ ...whose, role: z.enum([...keyRoles, "operator"]), limits: keyLimits });

const usageRow = z.object({
  ...whose,
  runs: z.number(),
  input_tokens: z.number(),
  output_tokens: z.number(),
  cached_tokens: z.number(),
});

const auditRecord = z.object({
  id: z.string(),
  at: z.number().describe("Milliseconds since 1970."),
  ...whose,
  action: z.string(),
  target: z.string(),
  detail: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])),
});

export const adminRoutes: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service: { access } }) => {
  app.get(
    "/v1/me",
    {
      schema: { tags, summary: "The caller's tenant, user, role and limits", response: { 200: me, ...errorResponses } },
    },
    async ({ caller: { keyId, limits = {}, ...caller } }) => ({ ...caller, key_id: keyId, limits }),
  );

  app.get(
    "/v1/usage",
    {
      schema: {
        tags,
        summary: "Runs and tokens, by key and user",
        description: "An admin key sees its tenant, and a chat key itself. ",
        querystring: periodQuery,
        response: { 200: z.object({ from: z.string(), to: z.string(), data: z.array(usageRow) }), ...errorResponses },
      },
    },
    (request) => access.usage(request.caller, request.query),
  );

  app.get(
    "/v1/audit",
    {
      schema: {
        tags,
        summary: "Changes to the tenant's skills and keys, newest first",
        querystring: z.object({
          limit: pageLimit,
          after: z.hex().optional().describe("The id of the last entry of the page before."),
        }),
        response: { 200: z.object({ data: z.array(auditRecord), has_more: z.boolean() }), ...errorResponses },
      },
    },
    (request) => access.auditLog(request.caller, request.query),
  );
};
