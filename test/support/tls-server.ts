import { once } from "node:events";
import http, { type IncomingHttpHeaders, type RequestListener } from "node:http";
import https from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { certify, createAuthority } from "../../src/sandbox/egress/certificates.ts";
import { tempFolder } from "./folders.ts";

export type Respond = (...args: Parameters<RequestListener>) => unknown;

const authority = createAuthority("CN=test authority");

async function start(server: http.Server, scheme: string, name: string, respond: Respond) {
  const requests: { method: string; url: string; headers: IncomingHttpHeaders }[] = [];
  const sockets: Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket));
  server.on("request", (request, response) => {
    requests.push({ method: request.method!, url: request.url!, headers: request.headers });
    respond(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const { port } = server.address() as AddressInfo;
  return { server, port, host: `${name}:${port}`, url: `${scheme}://${name}:${port}`, requests, sockets };
}

const reached: Respond = (_request, response) => response.end("reached");

/** An HTTPS server on loopback, until the test ends. A client trusts it through `caFile`, which all such servers share. */
export async function startTlsServer(
  respond = reached,
  { name = "127.0.0.1", ...options }: https.ServerOptions & { name?: string } = {},
) {
  const { cert: ca } = await authority;
  const server = https.createServer({ ...(await certify(name, await authority)), ...options });
  return { ...(await start(server, "https", name, respond)), ca, caFile: await testAuthorityFile() };
}

/** The same with no TLS. */
export function startPlainServer(respond = reached) {
  return start(http.createServer(), "http", "127.0.0.1", respond);
}

export async function testAuthorityFile() {
  return join(tempFolder({ "ca.pem": (await authority).cert }), "ca.pem");
}

/** A client certificate and its key, in one PEM text. */
export async function clientIdentity() {
  const { cert, key } = await certify("client", await authority);
  return cert + key;
}
