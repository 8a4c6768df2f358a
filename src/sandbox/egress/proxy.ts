import { once, setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { addAbortSignal, type Duplex, pipeline, Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import { messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import type { Identity } from "./certificates.ts";
import type { Access, Gateway } from "./egress.ts";
import { hostOf, type IndexSettings } from "./indexes.ts";
import {
  type Call,
  hostRefused,
  type Indexes,
  isStillAllowed,
  isStillOpen,
  planCall,
  routeOf,
  targetOf,
} from "./rules.ts";
import type { EgressSettings } from "./settings.ts";
import { connecting, reach, type Reply, Upstream } from "./upstream.ts";

/** For each gateway. Everything is streamed, so these also bound its memory. */
const MAX_CONNECTIONS = 256;
const MAX_REQUESTS = 256;
const RECHECK_MS = 250;
const TLS_HANDSHAKE = 0x16;

interface ProxyOptions {
  config: EgressSettings;
  env: NodeJS.ProcessEnv;
  settings: IndexSettings;
  authority: () => Promise<Identity>;
  trust: () => Promise<{ roots: string[]; added: string[] }>;
  indexes: () => Promise<{ hosts: string[] }>;
}

type Refusal = { status: number; reason: string; headers: Record<string, string>; body: string };

type OpenGateway = (access: () => Access, refused: (message: string) => void, closing: AbortSignal) => Gateway;

/** Holds what all gateways share, and gives the function that opens one. */
export function createProxy({ config, env, settings, authority, trust, indexes }: ProxyOptions): OpenGateway {
  const serverContexts = new LRUCache<string, SecureContext>({
    max: 500,
    ttl: 86_400_000,
    ignoreFetchAbort: true,
    async fetchMethod(host) {
      const { certify } = await import("./certificates.ts");
      return createSecureContext(await certify(host, await authority()));
    },
  });
  const clientContexts = new LRUCache<string, SecureContext>({
    max: 4,
    async fetchMethod(pem) {
      const { roots, added } = await trust();
      return createSecureContext({ ca: [...added, ...roots], ...(pem && { cert: pem, key: pem }) });
    },
  });
  const secureContext = (pem = ""): Promise<SecureContext> => clientContexts.forceFetch(pem);

  return (access, refused, closing) => {
    const upstream = new Upstream({ env, settings, secureContext });
    const watcher = watchAccess(access);
    const connections = new Set<Duplex>();
    /** The connections on which the proxy stands in for a host, with that host's origin. */
    const origins = new WeakMap<Duplex, string>();
    let requests = 0;
    let isClosed = false;

    /** Waits for the default indexes only if the access has indexes. */
    async function findIndexes(): Promise<Indexes> {
      const { hosts } = access().indexes === "none" ? { hosts: [] } : await indexes();
      return { hosts, logins: settings.logins, credentials: config.index_credentials };
    }

    /** Sends a call on. `ended` aborts when the caller has gone, and is aborted here when the call loses its access. */
    async function exchange(call: Call, body: Readable | undefined, ended: AbortController): Promise<Reply> {
      if (requests >= MAX_REQUESTS)
        throw new SkillhostError(429, "too_many_requests", `A sandbox may have ${MAX_REQUESTS} requests open at once.`);
      requests++;
      let unwatch = (): void => {};
      const release = (): void => {
        requests--;
        unwatch();
      };
      try {
        const known = await findIndexes();
        if (isClosed || closing.aborted) throw new SkillhostError(503, "sandbox_stopped", "The sandbox has stopped.");
        const plan = planCall(call, access(), known);
        unwatch = watcher.watch(
          (now) => isStillAllowed(plan, planCall(call, now, known)),
          () => ended.abort(new SkillhostError(403, "access_ended", `Access to ${call.url.host} has ended.`)),
        );
        const reply = await upstream.send(call, plan, body, ended.signal);
        ended.signal.addEventListener("abort", () => reply.body.destroy());
        finished(reply.body).then(release, release);
        return reply;
      } catch (error) {
        release();
        throw ended.signal.reason ?? error;
      }
    }

    /** Most clients show no more of a refusal than its status line, so that carries the message too. */
    function refusalOf(error: unknown): Refusal {
      const known = error instanceof SkillhostError ? error : undefined;
      if (known) refused(known.message);
      const message = known?.message ?? `The request failed: ${messageOf(error)}.`;
      const [reason, body] = [message.replace(/[^ -~]/g, "?").slice(0, 500), `${message}\n`];
      const headers = {
        "content-type": "text/plain; charset=utf-8",
        "content-length": String(Buffer.byteLength(body)),
        "x-skillhost-refusal": known?.code ?? "request_failed",
      };
      return { status: known?.status ?? 502, reason, headers, body };
    }

    async function forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
      const { method = "GET", url: path = "", headers } = request;
      const origin = origins.get(request.socket);
      const url = URL.parse(origin && path.startsWith("/") ? origin + path : path);
      if (!url || (origin && url.origin !== origin))
        throw new SkillhostError(400, "bad_request", `Expected a request for ${origin ?? "a full URL"}.`);
      const hasBody = Boolean(headers["transfer-encoding"] || Number(headers["content-length"]));
      const ended = new AbortController();
      // A pipelined request's response hears nothing when the connection closes before its turn.
      const abort = (): void => ended.abort();
      request.socket.on("close", abort);
      response.on("finish", () => request.socket.off("close", abort));
      const reply = await exchange({ method, url, headers, hasBody }, hasBody ? request : undefined, ended);
      response.writeHead(reply.status, reply.headers);
      // The host may answer before it has read the whole body, and the client is then left to finish sending it.
      pipeline(reply.body, response, () => request.unpipe().resume());
    }

    async function tunnel(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
      const url = origins.has(client) ? null : URL.parse(`http://${request.url}`);
      if (!url) throw new SkillhostError(400, "bad_request", "Expected CONNECT with a host and a port.");
      const [target, known] = [targetOf(url), await findIndexes()];
      const route = routeOf(target, access(), known);
      if (!route.isGranted && !route.isIndex) throw hostRefused(target);
      if (client.destroyed) return;
      const gone = new AbortController();
      const keeps = (now: Access): boolean => isStillOpen(route, routeOf(target, now, known));
      const end = (): void => {
        client.destroy();
        gone.abort();
      };
      client.on("close", watcher.watch(keeps, end)).on("close", end);
      const established = "HTTP/1.1 200 Connection Established\r\n\r\n";
      if (head.length > 0) client.unshift(head);
      if (route.isInspected) {
        client.write(established);
        return inspect(client, url).catch(() => void client.destroy());
      }
      const rules = { hosts: route.grantedHosts };
      const socket = await connecting(target, gone.signal, (signal) => reach(target, rules, env, signal));
      addAbortSignal(gone.signal, socket).allowHalfOpen = true;
      client.write(established);
      // These listeners come before the pipes', so that no byte passes after the access has changed.
      client.on("data", watcher.check);
      socket.on("data", watcher.check);
      pipeline(client, socket, client, (error) => error && client.destroy());
    }

    /** Answers in the host's place. Node's preload tunnels plain HTTP too, so the first byte tells which it is. */
    async function inspect(client: Duplex, url: URL): Promise<void> {
      await once(client, "readable");
      const start: Buffer | null = client.read();
      if (!start) return void client.destroy();
      client.unshift(start);
      const isTls = start[0] === TLS_HANDSHAKE;
      // The certificate names the CONNECT target, whatever name the client asks for.
      const secureContext = isTls ? await serverContexts.forceFetch(targetOf(url).host) : undefined;
      if (client.destroyed) return;
      const inner = isTls
        ? new TLSSocket(client, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] })
        : client;
      origins.set(inner, new URL(`${isTls ? "https" : "http"}://${hostOf(url)}`).origin);
      server.emit("connection", inner.setMaxListeners(0));
    }

    const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
      forward(request, response).catch((error: unknown) => {
        const { status, reason, headers, body } = refusalOf(error);
        response.writeHead(status, reason, headers).end(body);
        request.unpipe().resume();
      });
    });
    server.on("connect", (request, client, head) => {
      tunnel(request, client, head).catch((error: unknown) => {
        const { status, reason, headers, body } = refusalOf(error);
        const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
        client.end(`HTTP/1.1 ${status} ${reason}\r\n${lines.join("")}\r\n${body}`, () => client.destroy());
      });
    });

    function close(): void {
      isClosed = true;
      closing.removeEventListener("abort", close);
      for (const connection of connections) connection.destroy();
      watcher.endAll();
      upstream.destroy();
    }
    setMaxListeners(0, closing);
    closing.addEventListener("abort", close);

    return {
      close,
      accept(connection) {
        const isFull = connections.size >= MAX_CONNECTIONS;
        if (isFull) refused(`A sandbox may have ${MAX_CONNECTIONS} connections open at once.`);
        if (isFull || isClosed || closing.aborted || connection.destroyed) return void connection.destroy();
        connections.add(connection.on("close", () => connections.delete(connection)));
        server.emit("connection", connection.setMaxListeners(0));
      },

      async fetch(request) {
        const ended = new AbortController();
        request.signal.throwIfAborted();
        request.signal.addEventListener("abort", () => ended.abort(request.signal.reason));
        const bytes = Buffer.from(await request.arrayBuffer());
        const hasBody = bytes.length > 0;
        const given: Record<string, string> = { ...Object.fromEntries(request.headers), "accept-encoding": "identity" };
        // With a false length, the host would read a part of one request as a part of the next.
        if (hasBody || given["content-length"]) given["content-length"] = String(bytes.length);
        const call = { method: request.method, url: new URL(request.url), headers: given, hasBody };
        try {
          const { status, headers, body } = await exchange(call, hasBody ? Readable.from(bytes) : undefined, ended);
          const pairs = Object.entries(headers).flatMap(([name, values = []]) =>
            [values].flat().map((value): [string, string] => [name, value]),
          );
          const isEmpty = request.method === "HEAD" || [204, 205, 304].includes(status);
          if (isEmpty) body.resume();
          return new Response(isEmpty ? null : body, { status, headers: pairs });
        } catch (error) {
          ended.abort();
          if (error instanceof SkillhostError) refused(error.message);
          throw error;
        }
      },
    };
  };
}

/** Ends what is open once the access no longer allows it. A check that throws counts as a refusal. */
function watchAccess(access: () => Access): {
  watch(keeps: (now: Access) => boolean, end: () => void): () => void;
  check: () => void;
  endAll(): void;
} {
  const watched = new Set<{ keeps: (now: Access) => boolean; end: () => void; checked: string }>();
  let timer: NodeJS.Timeout | undefined;

  function check(): void {
    let [now, state]: [Access?, string?] = [];
    for (const one of watched) {
      try {
        now ??= access();
        state ??= JSON.stringify(now);
        if (one.checked !== state && !one.keeps(now)) one.end();
        one.checked = state;
      } catch {
        one.end();
      }
    }
  }

  return {
    check,
    watch(keeps, end) {
      const one = { keeps, end, checked: JSON.stringify(access()) };
      if (watched.size === 0) timer = setInterval(check, RECHECK_MS).unref();
      watched.add(one);
      return () => {
        if (watched.delete(one) && watched.size === 0) clearInterval(timer);
      };
    },
    endAll() {
      for (const { end } of watched) end();
    },
  };
}
