import type { FastifyReply } from "fastify";
import type { Access } from "../../access/access.ts";

/** The key's runs end at about the same time, and their streams get this long to say so. */
const LAST_EVENTS_MS = 700;
/** After this, a request that is still sending or receiving bytes loses its connection. */
const HANG_UP_MS = 1200;

declare module "fastify" {
  interface FastifyRequest {
    /** Aborted when the request's key has been revoked. Absent when it has no key. */
    revoked?: AbortSignal;
  }
}

/** Keeps a request from outliving the key that it rests on. */
export function endWhenRevoked(access: Access, reply: FastifyReply, keyId: string): void {
  if (!keyId || reply.raw.destroyed) return;
  const revoked = new AbortController();
  reply.request.revoked = revoked.signal;
  let timers: NodeJS.Timeout[] = [];
  const stopWatching = access.onRevoked(keyId, () => {
    timers = [setTimeout(() => revoked.abort(), LAST_EVENTS_MS), setTimeout(() => reply.raw.destroy(), HANG_UP_MS)];
  });
  reply.raw.once("close", () => {
    stopWatching();
    for (const timer of timers) clearTimeout(timer);
  });
}
