import type { FastifyRequest } from "fastify";
import type { FastifyPluginAsyncZod } from "fastify-type-provider-zod";
import { z } from "zod";
import type { Caller } from "../access/caller.ts";
import { isRevoked } from "../access/revocations.ts";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { type WorkspaceFile, workspaceFile } from "../events/run-result.ts";
import { findThread } from "../runs/thread-rows.ts";
import { endWhenRevoked } from "./guard/end-when-revoked.ts";
import { BYTES } from "./openapi.ts";
import { sendFile } from "./send-file.ts";
import type { Service } from "./service.ts";

const LIFE_SECONDS = 3600;

/** A command such as `npm install` makes thousands of files. */
const MAX_LINKS = 50;

export const linkedFile = workspaceFile.extend({ url: z.string().describe("Needs no key, and lasts an hour.") });
export type LinkedFile = z.infer<typeof linkedFile>;

export function publicUrl({ config }: Service, request: FastifyRequest): string {
  return config.http.public_url ?? `${request.protocol}://${request.host}${request.server.prefix}`;
}

/**
 * Links to the files nearest the top of the workspace. A link holds the thread's internal id, which a later thread of
 * the same name does not have, and the id of the caller's key, so that it dies with either.
 */
export async function linkFiles(
  { db, access }: Service,
  baseUrl: string,
  caller: Caller,
  { thread_id, files }: { thread_id: string; files: WorkspaceFile[] },
): Promise<LinkedFile[]> {
  const thread = files.length > 0 && (await findThread(db, caller, thread_id));
  if (!thread) return [];
  const depth = ({ path }: WorkspaceFile): number => path.split("/").length;
  return Promise.all(
    files
      .toSorted((a, b) => depth(a) - depth(b))
      .slice(0, MAX_LINKS)
      .map(async (file) => ({
        ...file,
        url: `${baseUrl}/v1/links/${await access.sign(`link ${caller.keyId} ${thread.id} ${file.path}`, LIFE_SECONDS)}`,
      })),
  );
}

export const linkRoute: FastifyPluginAsyncZod<{ service: Service }> = async (app, { service }) => {
  const { db, access, workspaces } = service;
  app.get(
    "/v1/links/*",
    {
      config: { public: true, gives: BYTES },
      schema: {
        tags: ["files"],
        summary: "Download a file by a signed link from an answer",
        params: z.object({ "*": z.string().describe("The signed token.") }),
      },
    },
    async ({ params }, reply) => {
      const [, keyId = "", id, path = ""] =
        /^link (\S*) (\S+) ([^]+)$/.exec((await access.verify(params["*"])) ?? "") ?? [];
      const thread = id && (await db.selectFrom("threads").selectAll().where("id", "=", id).executeTakeFirst());
      if (!thread || (await isRevoked(db, keyId))) {
        const message = "This link is wrong or over an hour old, or its thread is deleted, or its key is revoked.";
        throw new SkillhostError(404, "dead_link", message);
      }
      endWhenRevoked(access, reply, keyId);
      const owner = { tenant: thread.tenant, user: thread.user_id };
      return sendFile(reply, path, await workspaces.download(owner, thread.name, path));
    },
  );
};
