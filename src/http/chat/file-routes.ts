import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import { workspaceFile } from "../../events/run-result.ts";
import { errorResponses } from "../errors.ts";
import { binary, BYTES } from "../openapi.ts";
import { idParams } from "../schemas.ts";
import { sendFile } from "../send-file.ts";
import type { Service } from "../service.ts";

const tags = ["files"];
const params = idParams.extend({ "*": z.string().min(1).describe("The file's path in /workspace.") });

export const fileRoutes: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service: { workspaces } }) => {
  // Whatever its type says, an upload is bytes, and is streamed.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _payload, done) => done(null));

  app.get(
    "/v1/threads/:id/files",
    {
      schema: {
        tags,
        summary: "List the files in /workspace",
        params: idParams,
        response: { 200: z.object({ data: z.array(workspaceFile) }), ...errorResponses },
      },
    },
    async (request) => ({ data: await workspaces.list(request.caller, request.params.id) }),
  );

  app.put(
    "/v1/threads/:id/files/*",
    {
      config: { takes: { type: BYTES, schema: binary } },
      schema: {
        tags,
        summary: "Upload the body's bytes to /workspace",
        params,
        response: { 200: workspaceFile, ...errorResponses },
      },
    },
    ({ caller, params, raw, headers }) =>
      workspaces
        .upload(caller, params.id, params["*"], raw, Number(headers["content-length"]))
        // The rest of a body that was refused halfway would hold up the connection's next request.
        .finally(() => raw.resume()),
  );

  app.get(
    "/v1/threads/:id/files/*",
    { config: { gives: BYTES }, schema: { tags, summary: "Download a file from /workspace", params } },
    async ({ caller, params }, reply) =>
      sendFile(reply, params["*"], await workspaces.download(caller, params.id, params["*"])),
  );
};
