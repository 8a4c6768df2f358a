// Runs inside a sandbox, alone, as `node proxy-bridge.mjs SOCKET_PATH [PORT]`. Programs speak to a proxy over TCP, and
// only a Unix socket leads out. With no port it serves the listening socket that is its input, and exits when idle.
import { once } from "node:events";
import { createServer, type IncomingMessage, request as httpRequest, type ServerResponse } from "node:http";
import { connect, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";

const IDLE_MS = 5000;

const [path = "", port] = process.argv.slice(2);

function isLoopback(url: URL | null): url is URL {
  return /^(localhost|127\.[\d.]+|\[::1\])$/.test(url?.hostname ?? "");
}

/** A loopback address means the sandbox's own if something listens there, and otherwise the server's. */
async function connectInside(url: URL | null): Promise<Socket | undefined> {
  if (!isLoopback(url)) return undefined;
  const socket = connect({
    host: url.hostname.replace(/[[\]]/g, ""),
    port: Number(url.port || 80),
    allowHalfOpen: true,
  });
  return once(socket, "connect").then(
    () => socket,
    () => undefined,
  );
}

async function forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const url = URL.parse(request.url ?? "");
  const inside = await connectInside(url);
  const sent = httpRequest({
    method: request.method,
    path: inside && url ? url.pathname + url.search : request.url,
    headers: request.headers,
    createConnection: () => inside ?? connect(path),
  });
  sent.on("error", () => response.destroy());
  response.on("close", () => sent.destroy());
  sent.on("response", (reply) => {
    // A script that waits for its own server to start must see a failure here, as it would with no proxy.
    if (isLoopback(url) && reply.headers["x-skillhost-refusal"] === "host_refused") return void response.destroy();
    response.writeHead(Math.max(reply.statusCode ?? 0, 200), reply.statusMessage, reply.rawHeaders);
    pipeline(reply, response, () => sent.destroy());
  });
  request.pipe(sent);
}

async function tunnel(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  const inside = await connectInside(URL.parse(`http://${request.url}`));
  const socket = inside ?? connect({ path, allowHalfOpen: true });
  const passedOn = inside ? "" : `CONNECT ${request.url} HTTP/1.1\r\nHost: ${request.url}\r\n\r\n`;
  if (inside) client.write("HTTP/1.1 200 Connection Established\r\n\r\n");
  // A second write could fail, and lose the answer, if the proxy has already refused and closed.
  socket.write(Buffer.concat([Buffer.from(passedOn), head]));
  pipeline(client, socket, client, (error) => error && client.destroy());
}

const server = createServer({ requestTimeout: 0, keepAliveTimeout: 60_000 }, (request, response) => {
  forward(request, response).catch(() => response.destroy());
});
server.on("connect", (request, client, head) => {
  client.on("error", () => client.destroy());
  tunnel(request, client, head).catch(() => client.destroy());
});

if (port) server.listen(Number(port), "127.0.0.1", () => console.log("ready"));
else {
  let open = 0;
  // A connection that arrives later waits in the socket's queue for the next bridge.
  const idle = setTimeout(() => open === 0 && server.close(), IDLE_MS);
  server.listen({ fd: 0 }).on("connection", (client) => {
    open++;
    client.on("close", () => --open === 0 && idle.refresh());
  });
}
