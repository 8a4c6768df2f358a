import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { Agent, type IncomingHttpHeaders, type IncomingMessage, request } from "node:http";
import { connect, isIP, type LookupFunction, type Socket } from "node:net";
import { type Duplex, pipeline, type Readable, Transform } from "node:stream";
import tls from "node:tls";
import { createUnzip } from "node:zlib";
import { codeOf, messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import { isPublic, parseAddress } from "../../network/addresses.ts";
import { guardedLookup } from "../../network/guarded-lookup.ts";
import { type HostRules, isListedByName, mayReach } from "../../network/host-rules.ts";
import { outerProxyFor, tunnelThrough } from "../../network/outer-proxy.ts";
import { unlessAborted } from "../../waiting/unless-aborted.ts";
import type { IndexSettings } from "./indexes.ts";
import { replyMasker } from "./mask.ts";
import { type Call, endToEnd, loginMasks, type Plan, type Target, targetOf } from "./rules.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const IDLE_MS = 15_000;
const MAX_IDLE_CONNECTIONS = 64;

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

export interface Surroundings {
  env: NodeJS.ProcessEnv;
  settings: IndexSettings;
  /** With a client certificate and its key in PEM, if one is to be shown. */
  secureContext: (clientPem?: string) => Promise<tls.SecureContext>;
}

/** Connects to an address that the rules allow, or through the server's own proxy where `env` names one. */
export async function reach(
  target: Target,
  rules: HostRules,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<Socket> {
  const { host, port } = target;
  // A proxy resolves the name out of our sight, so it gets none that a command can choose.
  const outer = isListedByName(target, rules) && outerProxyFor(host, env);
  const lookup: LookupFunction | undefined = await unlessAborted(guardedLookup(host, port, rules), signal).catch(
    (error: unknown) => {
      if (outer && codeOf(error) === "host_not_found") return undefined;
      throw error;
    },
  );
  if (outer) return tunnelThrough(outer, `${host}:${port}`, signal);
  const socket = connect({ host, port, lookup, noDelay: true });
  return ready(socket, "connect", signal);
}

async function ready(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  socket.on("error", () => socket.destroy());
  await once(socket, event, { signal }).catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

/** Gives `open` a time limit, and its failure a message that names the host and the cause. */
export async function connecting(
  target: Target,
  gone: AbortSignal,
  open: (signal: AbortSignal) => Promise<Socket>,
): Promise<Socket> {
  gone.throwIfAborted();
  const limit = new AbortController();
  const stop = (): void => limit.abort();
  const timer = setTimeout(stop, CONNECT_TIMEOUT_MS);
  gone.addEventListener("abort", stop);
  try {
    return await open(limit.signal);
  } catch (cause) {
    if (cause instanceof SkillhostError || gone.aborted) throw cause;
    const why = limit.signal.aborted
      ? `no answer in ${CONNECT_TIMEOUT_MS / 1000} s`
      : messageOf(cause) || codeOf(cause);
    throw new SkillhostError(502, "host_unreachable", `Cannot reach ${target.host}:${target.port}: ${why}.`, { cause });
  } finally {
    clearTimeout(timer);
    gone.removeEventListener("abort", stop);
  }
}

/** One gateway's connections. Each was opened under one set of rules, and serves only requests under the same. */
export class Upstream extends Agent {
  readonly #surroundings: Surroundings;

  constructor(surroundings: Surroundings) {
    super({ keepAlive: true, timeout: IDLE_MS });
    this.#surroundings = surroundings;
  }

  override getName({ url, plan }: Sending): string {
    return JSON.stringify([url.origin, plan.rules, plan.index, plan.carriesSecret]);
  }

  override createConnection(sending: Sending, done: (error: Error | null, socket: Duplex) => void): undefined {
    connecting(targetOf(sending.url), sending.gone, (signal) => this.#open(sending, signal)).then(
      (socket) => done(null, socket),
      // Node reads no socket after an error.
      (error: Error) => done(error, undefined as never),
    );
  }

  override keepSocketAlive(socket: Duplex): boolean {
    const idle = Object.values(this.freeSockets).reduce((count, sockets = []) => count + sockets.length, 0);
    return idle < MAX_IDLE_CONNECTIONS && Boolean(super.keepSocketAlive(socket));
  }

  async #open({ url, plan }: Sending, signal: AbortSignal): Promise<Socket> {
    const { env, settings, secureContext } = this.#surroundings;
    const target = targetOf(url);
    if (url.protocol === "http:") {
      const socket = await reach(target, plan.rules, {}, signal);
      if (!plan.carriesSecret || mayCarrySecretInClear(socket.remoteAddress)) return socket;
      socket.destroy();
      throw new SkillhostError(403, "secret_refused", `A secret is sent to ${url.host} only over HTTPS.`);
    }
    const isAmong = (privateHosts: string[] = []): boolean => mayReach(target, { hosts: [], privateHosts });
    const { clientCertificate: client, unverifiedHosts } = settings;
    const showsCertificate = client && plan.index?.withCredentials && isAmong(client.hosts);
    const secured = tls.connect({
      secureContext: await secureContext(showsCertificate ? await readFile(client.file, "utf8") : undefined),
      socket: await reach(target, plan.rules, env, signal),
      host: target.host,
      ...(!isIP(target.host) && { servername: target.host }),
      rejectUnauthorized: !(plan.index && isAmong(unverifiedHosts)),
    });
    return ready(secured, "secureConnect", signal);
  }

  async send(call: Call, plan: Plan, body: Readable | undefined, signal: AbortSignal): Promise<Reply> {
    const { method, url } = call;
    const chunked = body && !plan.headers["content-length"] && { "transfer-encoding": "chunked" };
    const headers = { host: url.host, ...plan.headers, ...chunked };
    const options = { agent: this, method, path: url.pathname + url.search, headers, signal, url, plan, gone: signal };
    const sent = request(options);
    // A failure after the reply has begun also ends its body, which is where it is noticed.
    sent.on("error", () => sent.destroy());
    if (!body) sent.end();
    else if (!plan.isNarrow) body.pipe(sent);
    else body.pipe(refuseMethodOverride().on("error", (error) => sent.destroy(error))).pipe(sent);
    try {
      const [response] = await once(sent, "response", { signal });
      return maskReply(call, plan, response);
    } catch (error) {
      // The host may close an idle connection just as it is used again.
      const isStale = sent.reusedSocket && codeOf(error) === "ECONNRESET" && !body && /^(GET|HEAD)$/.test(method);
      sent.destroy();
      if (isStale) return this.send(call, plan, body, signal);
      // pip and npm try a 5xx again for up to a minute, and then lose its cause.
      if (plan.index && error instanceof SkillhostError && error.status === 502)
        throw new SkillhostError(424, "index_unreachable", `The package index is not available. ${error.message}`);
      throw error;
    }
  }
}

/** Node hands an agent the options of the request that it is to serve. */
type Sending = Parameters<Agent["getName"]>[0] & { url: URL; plan: Plan; gone: AbortSignal };

export function mayCarrySecretInClear(address = ""): boolean {
  const parsed = parseAddress(address);
  return parsed !== undefined && !isPublic(parsed) && !/6to4|teredo|rfc6/.test(parsed.range());
}

const METHOD_NAME = Array.from("_method", (letter) => {
  const hex = letter.charCodeAt(0).toString(16);
  return `(?:${letter === "_" ? "[_.+]|%2e|%20" : letter}|%${hex}|\\\\u00${hex})`;
}).join("");
const METHOD_FIELD = new RegExp(
  `&(?:\\+|%20)*${METHOD_NAME}=|; *name *= *["']?${METHOD_NAME}\\b|"${METHOD_NAME}"`,
  "i",
);

/** Rails, Laravel and others take the method from a field `_method` in a form or in JSON. */
function refuseMethodOverride(): Transform {
  let before = "&";
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const text = before + chunk.toString("latin1");
      before = text.slice(-100);
      if (!METHOD_FIELD.test(text)) return done(null, chunk);
      done(new SkillhostError(403, "secret_refused", "A request with a secret may not change its method by _method."));
    },
  });
}

function maskReply({ method, url }: Call, plan: Plan, response: IncomingMessage): Reply {
  const status = Math.max(response.statusCode ?? 0, 200);
  const headers = endToEnd(response.headers);
  // A session's cookie would let a command do what the credential itself may not.
  if (plan.index || plan.isNarrow) delete headers["set-cookie"];
  const login = plan.index && plan.headers.authorization;
  const masks = plan.masks.length === 0 && login ? loginMasks(login) : plan.masks;
  if (masks.length === 0) return { status, headers, body: response };

  const mask = replyMasker(masks);
  for (const [name, value = ""] of Object.entries(headers)) {
    if (mask(name) !== name) delete headers[name];
    else headers[name] = typeof value === "string" ? mask(value) : value.map(mask);
  }
  const isPackageFile = plan.masks.length === 0 && status < 300;
  if (isPackageFile || method === "HEAD" || status === 204 || status === 304)
    return { status, headers, body: response };

  const encoding = headers["content-encoding"]?.toLowerCase() ?? "identity";
  const isReadable =
    /^(identity|gzip|deflate)$/.test(encoding) &&
    /^chunked$/i.test(response.headers["transfer-encoding"] ?? "chunked") &&
    !(status === 206 && /bytes|byteranges/i.test(`${headers["content-range"]} ${headers["content-type"]}`));
  if (!isReadable) {
    const message = `${url.host} sent part of a reply, or an encoding that was not asked for, which cannot be checked for secrets.`;
    throw new SkillhostError(502, "reply_refused", message);
  }
  for (const name of ["content-encoding", "content-length", "accept-ranges"]) delete headers[name];
  const stream = mask.stream();
  const body = new Transform({
    transform: (chunk: Buffer, _encoding, done) =>
      done(null, Buffer.from(stream.write(chunk.toString("latin1")), "latin1")),
    flush: (done) => done(null, Buffer.from(stream.end(), "latin1")),
  });
  pipeline([response, ...(encoding === "identity" ? [] : [createUnzip()]), body], () => response.destroy());
  return { status, headers, body };
}
