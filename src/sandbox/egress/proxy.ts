import { once, setMaxListeners } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type Duplex, pipeline, Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import { messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import type { Identity } from "./certificates.ts";
import type { Access, Gateway } from "./egress.ts";
import { hostOf, type IndexSettings } from "./indexes.ts";
import { type Call, hostRefused, planCall, routeOf, targetOf } from "./rules.ts";
import type { EgressSettings } from "./settings.ts";
import { connecting, endToEnd, reach, type Reply, Upstream } from "./upstream.ts";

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

    /** Gives the indexes as an access sees them. It waits for the default ones only if the access has indexes. */
    async function findIndexes(): Promise<(now: Access) => Parameters<typeof planCall>[2]> {
      const { hosts } = access().indexes === "none" ? { hosts: [] } : await indexes();
      return (now) => ({
        hosts: now.indexes === "none" ? [] : hosts,
        logins: settings.logins,
        withCredentials: now.indexes === "operator" || config.index_credentials === "everyone",
      });
    }

    /** Sends a call on. `ended` aborts when the caller has gone, and is aborted here when the call loses its access. */
    async function exchange(call: Call, body: Readable | undefined, ended: AbortController): Promise<Reply> {
      const indexesOf = await findIndexes();
      if (isClosed || closing.aborted) throw new SkillhostError(503, "sandbox_stopped", "The sandbox has stopped.");
      ended.signal.throwIfAborted();
      const { url, headers } = call;
      if (!/^https?:$/.test(url.protocol))
        throw new SkillhostError(400, "bad_request", "Only HTTP and HTTPS can pass.");
      const named = URL.parse(`${url.protocol}//${headers.host ?? url.host}`);
      if (named?.origin !== url.origin)
        throw new SkillhostError(
          421,
          "host_mismatch",
          `The Host header must name ${url.host}, where the request goes.`,
        );
      if (/websocket/i.test(headers.upgrade ?? ""))
        throw new SkillhostError(
          501,
          "no_websocket",
          `A WebSocket to ${url.host} cannot pass, since it cannot be checked.`,
        );
      if (requests >= MAX_REQUESTS)
        throw new SkillhostError(429, "too_many_requests", `A sandbox may have ${MAX_REQUESTS} requests open at once.`);

      const passed = { ...call, headers: endToEnd(headers) };
      const planFor = (now: Access): ReturnType<typeof planCall> => planCall(passed, now, indexesOf(now));
      const plan = planFor(access());
      const keeps = (now: Access): boolean => {
        const next = planFor(now);
        const isSame = JSON.stringify([next.headers, next.index]) === JSON.stringify([plan.headers, plan.index]);
        return isSame && plan.rules.hosts.every((entry) => next.rules.hosts.includes(entry));
      };
      const unwatch = watcher.watch(keeps, () => ended.abort());
      const release = (): void => {
        requests--;
        unwatch();
      };
      requests++;
      try {
        const reply = await upstream.send(passed, plan, body, ended.signal);
        ended.signal.addEventListener("abort", () => reply.body.destroy());
        finished(reply.body).then(release, release);
        return reply;
      } catch (error) {
        release();
        // pip and npm try a 5xx again for up to a minute, and then lose its cause.
        if (plan.index && error instanceof SkillhostError && error.status === 502)
          throw new SkillhostError(424, "index_unreachable", `The package index is not available. ${error.message}`);
        throw error;
      }
    }

    /** Most clients show no more of a refusal than its status line, so that carries the message too. */
    function refusalOf(error: unknown): {
      status: number;
      reason: string;
      headers: Record<string, string>;
      body: string;
    } {
      const known = error instanceof SkillhostError ? error : undefined;
      if (known) refused(known.message);
      const body = `${known?.message ?? `The request failed: ${messageOf(error)}.`}\n`;
      const headers = {
        "content-type": "text/plain; charset=utf-8",
        "content-length": String(Buffer.byteLength(body)),
        connection: "close",
        "x-skillhost-refusal": known?.code ?? "request_failed",
      };
      return {
        status: known?.status ?? 502,
        reason: body
          .trim()
          .replace(/[^ -~]/g, "?")
          .slice(0, 500),
        headers,
        body,
      };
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
      pipeline(reply.body, response, (error) => (error || !request.complete) && request.socket.destroySoon?.());
    }

    async function tunnel(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
      const url = origins.has(client) ? null : URL.parse(`http://${request.url}`);
      if (!url) throw new SkillhostError(400, "bad_request", "Expected CONNECT with a host and a port.");
      const [target, indexesOf] = [targetOf(url), await findIndexes()];
      const routeFor = (now: Access): ReturnType<typeof routeOf> => routeOf(target, now, indexesOf(now).hosts);
      const kindOf = ({ isGranted, isIndex, secrets }: ReturnType<typeof routeOf>): string =>
        isIndex || secrets.length > 0 ? "inspected" : isGranted ? "plain" : "refused";
      const route = routeFor(access());
      if (kindOf(route) === "refused") throw hostRefused(target);
      if (client.destroyed) return;
      const keeps = (now: Access): boolean => {
        const next = routeFor(now);
        // Any entry may be the one that allowed the address, so a plain tunnel needs them all.
        const hasAll = route.grantedHosts.every((entry) => next.grantedHosts.includes(entry));
        return kindOf(next) === kindOf(route) && (kindOf(route) === "inspected" || hasAll);
      };
      client.on(
        "close",
        watcher.watch(keeps, () => client.destroy()),
      );
      const established = "HTTP/1.1 200 Connection Established\r\n\r\n";
      if (head.length > 0) client.unshift(head);
      if (kindOf(route) === "inspected") {
        client.write(established);
        return inspect(client, url).catch(() => void client.destroy());
      }
      const socket = await connecting(target, (signal) => reach(target, { hosts: route.grantedHosts }, env, signal));
      client.write(established);
      // These listeners come before the pipes', so that no byte passes after the access has changed.
      client.on("data", watcher.check).on("close", () => socket.destroy());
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
        const call = {
          method: request.method,
          url: new URL(request.url),
          headers: { ...Object.fromEntries(request.headers), "accept-encoding": "identity" },
          hasBody: request.body !== null,
        };
        const sent = request.body ? Readable.from(request.body).on("error", (error) => ended.abort(error)) : undefined;
        try {
          const { status, headers, body } = await exchange(call, sent, ended);
          const pairs = Object.entries(headers).flatMap(([name, values = []]) =>
            [values].flat().map((value): [string, string] => [name, value]),
          );
          const isEmpty = request.method === "HEAD" || [204, 205, 304].includes(status);
          if (isEmpty) body.resume();
          return new Response(isEmpty ? null : body, { status, headers: pairs });
        } catch (error) {
          if (error instanceof SkillhostError) refused(error.message);
          throw error;
        }
      },
    };
  };
}

/** Ends what is open once the access no longer allows it. A `keeps` that throws counts as false. */
function watchAccess(access: () => Access): {
  watch(keeps: (now: Access) => boolean, end: () => void): () => void;
  check: () => void;
  endAll(): void;
} {
  const watched = new Set<{ keeps: (now: Access) => boolean; end: () => void; checked: string }>();
  let timer: NodeJS.Timeout | undefined;

  function check(): void {
    const now = access();
    const state = JSON.stringify(now);
    for (const one of watched) {
      if (one.checked === state) continue;
      one.checked = state;
      try {
        if (!one.keeps(now)) one.end();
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
