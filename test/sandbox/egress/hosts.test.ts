import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { duplexPair } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { createEgress } from "../../../src/sandbox/egress/egress.ts";
import { testDatabase } from "../../support/database.ts";
import { type Respond, startPlainServer, startTlsServer } from "../../support/tls-server.ts";
import { log, needs, resolveToLoopback, serverEnv, settingsOf, startGateway, TOKEN } from "./harness.ts";

const withSecret = (host: string) => ({ grants: [{ secrets: ["TOKEN"], hosts: [host], allow: "any" }] });
const endless: Respond = (_request, response) => response.write("first\n");

test("a granted host with no secret is reached through a plain tunnel, and no other host at all", async (context) => {
  needs(context, "curl");
  const [site, plain, other] = [await startTlsServer(), await startPlainServer(), await startPlainServer()];
  const { run, refusals } = await startGateway({ grants: [{ hosts: [site.host, plain.host] }] });
  // Only the host's own authority is trusted here, so the proxy's certificate would fail.
  expect((await run(`curl -sS --cacert ${site.caFile} --capath /dev/null ${site.url} ${plain.url}`)).stdout).toBe(
    "reachedreached",
  );
  expect((await run(`curl -sS ${other.url}`)).stdout).toContain("is a private or unlisted address");
  expect((await run(`curl -sS --proxytunnel ${other.url}`)).stderr).toContain("403");
  expect([other.sockets, refusals.length]).toEqual([[], 2]);
});

test("neither a wildcard nor a name opens the server's loopback", async () => {
  resolveToLoopback("site.test");
  const site = await startPlainServer();
  const { fetch, tunnel } = await startGateway({
    grants: [{ hosts: ["*", "site.test"] }],
    config: { index_hosts: ["*"] },
    env: { PIP_NO_INDEX: "1", npm_config_registry: "https://npm.test/" },
    indexes: "operator",
  });
  for (const host of [site.host, `site.test:${site.port}`])
    for (const method of ["GET", "POST"])
      await expect(fetch(`http://${host}`, { method })).rejects.toMatchObject({ code: "host_refused" });
  expect((await tunnel(site.host)).answer).toContain("403");
  expect(site.sockets).toEqual([]);
});

test("a tunnel carries any protocol, and an answer that follows the client's end", async () => {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    let heard = "";
    socket.on("data", (chunk) => (heard += chunk)).on("end", () => socket.end(`heard ${heard}`));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { port } = await startGateway({ grants: [{ hosts: [host] }] });
  const socket = connect(port, "127.0.0.1").end(`CONNECT ${host} HTTP/1.1\r\n\r\nearly`);
  expect(await text(socket)).toMatch(/200.*\r\n\r\nheard early$/);
});

test("a gateway serves TLS on a stream that is no socket", async () => {
  const site = await startTlsServer();
  const { gateway, files, secrets } = await startGateway(withSecret(site.host));
  const [client, served] = duplexPair();
  gateway.accept(served);
  client.write(`CONNECT ${site.host} HTTP/1.1\r\n\r\n`);
  await once(client, "data");
  const secured = tls.connect({ socket: client, host: "127.0.0.1", ca: files["ca-bundle.pem"] });
  secured.write(`GET / HTTP/1.1\r\nHost: ${site.host}\r\nX-Key: ${secrets.TOKEN}\r\nConnection: close\r\n\r\n`);
  expect(await text(secured)).toContain("reached");
  expect(site.requests[0]!.headers["x-key"]).toBe(TOKEN);
});

test("a host that is granted by name is reached through the server's proxy, if its address is allowed", async () => {
  resolveToLoopback("private.test");
  const [outer, site] = [await startPlainServer(), await startTlsServer(undefined, { name: "api.test" })];
  const tunnels: string[] = [];
  outer.server.on("connect", (request, client) => {
    tunnels.push(`${request.url} ${atob(request.headers["proxy-authorization"]!.slice(6))}`);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    site.server.emit("connection", client);
  });
  const { fetch, tunnel, secrets } = await startGateway({
    grants: [...withSecret("api.test").grants, { hosts: ["plain.test", `private.test:${site.port}`, "*.wild.test"] }],
    env: { HTTPS_PROXY: `http://me:p%40ss@${outer.host}` },
  });
  expect(await (await fetch("https://api.test", { headers: { "x-key": secrets.TOKEN! } })).text()).toBe("reached");
  expect((await tunnel("plain.test:443")).answer).toContain("200");
  expect((await tunnel(`private.test:${site.port}`)).answer).toContain("private");
  expect((await tunnel("a.wild.test:443")).answer).toContain("Cannot resolve");
  expect(tunnels).toEqual(["api.test:443 me:p@ss", "plain.test:443 me:p@ss"]);
});

test("a tunnel outlasts a wider access, and passes nothing once its host is taken away", async () => {
  const site = await startPlainServer();
  const { tunnel, access } = await startGateway({ grants: [{ hosts: [site.host] }] });
  const [busy, idle] = [(await tunnel(site.host)).socket, (await tunnel(site.host)).socket];
  const get = `GET / HTTP/1.1\r\nHost: ${site.host}\r\n\r\n`;
  access.granted = [...access.granted, { hosts: ["more.test"], secrets: [], exposed: {}, unset: [] }];
  busy.write(get);
  await once(busy, "data");
  access.granted = [];
  busy.write(get);
  await expect.poll(() => [busy.destroyed, idle.destroyed]).toEqual([true, true]);
  expect(site.requests).toHaveLength(1);
});

test("a reply to a secret ends with the run, and every connection with the gateway", async () => {
  const site = await startTlsServer(endless);
  const { fetch, tunnel, access, secrets, gateway } = await startGateway(withSecret(site.host));
  const [own, anonymous] = [await fetch(site.url, { headers: { "x-key": secrets.TOKEN! } }), await fetch(site.url)];
  const { socket } = await tunnel(site.host);
  access.withSecrets = false;
  await expect(own.text()).rejects.toThrow();
  await expect.poll(() => site.sockets.map(({ destroyed }) => destroyed)).toEqual([true, false]);
  gateway.close();
  await expect(anonymous.text()).rejects.toThrow();
  await expect.poll(() => socket.destroyed).toBe(true);
  await expect(fetch(site.url)).rejects.toMatchObject({ code: "sandbox_stopped" });
});

test("connections to a host are used again, unless the host has closed them", async (context) => {
  needs(context, "curl");
  const site = await startTlsServer();
  const { run } = await startGateway(withSecret(site.host));
  expect((await run(`curl -sS ${site.url} ${site.url}; curl -sS ${site.url}`)).stdout).toBe("reached".repeat(3));
  expect(site.sockets).toHaveLength(1);
  site.server.closeIdleConnections();
  expect((await run(`sleep 0.1; curl -sS -d body ${site.url}`)).stdout).toBe("reached");
});

test("a false Content-Length cannot join two requests", async () => {
  const site = await startPlainServer(async (request, response) => response.end(await text(request)));
  const { fetch } = await startGateway(withSecret(site.host));
  for (const length of ["0", "500"]) {
    const sent = await fetch(site.url, { method: "POST", headers: { "content-length": length }, body: "whole" });
    expect(await sent.text()).toBe("whole");
  }
});

test("an answer that comes before the end of an upload reaches the client", async (context) => {
  needs(context, "curl");
  const site = await startTlsServer((_request, response) => response.writeHead(413).end("too large"));
  const { run } = await startGateway(withSecret(site.host));
  expect((await run(`head -c 20000000 /dev/zero | curl -sS --data-binary @- ${site.url}`)).stdout).toBe("too large");
});

test("a broken handshake, reply or download ends that connection alone, and never looks whole", async (context) => {
  needs(context, "curl");
  const site = await startTlsServer((request, response) => {
    if (request.url === "/garbled") return request.socket.end("not HTTP\r\n\r\n");
    if (request.url === "/cut") return response.write(`line\n${TOKEN.slice(0, -1)}`, () => response.destroy());
    response.end("reached");
  });
  const { run, tunnel } = await startGateway(withSecret(site.host));
  const { socket } = await tunnel(site.host);
  await once(socket.end("\x16 is no handshake").resume(), "close");
  expect((await run(`curl -sS --cacert ${site.caFile} --capath /dev/null ${site.url}`)).code).toBe(60);
  expect((await run(`curl -fsS ${site.url}/garbled`)).stderr).toContain("502");
  const cut = await run(`curl -sS ${site.url}/cut`);
  expect(cut.code).not.toBe(0);
  expect(cut.stdout).not.toContain("tok_");
  expect((await run(`curl -sS -H 'Upgrade: websocket' -H 'Connection: upgrade' ${site.url}`)).stdout).toContain(
    "WebSocket",
  );
  expect((await run(`curl -sS ${site.url}`)).stdout).toBe("reached");
});

test("a client that does not read holds the host back", async () => {
  let sent = 0;
  const site = await startPlainServer(async (_request, response) => {
    for (; sent < 1000; sent++) if (!response.write(Buffer.alloc(1 << 20))) await once(response, "drain");
  });
  const { port } = await startGateway(withSecret(site.host));
  const socket = connect(port, "127.0.0.1").pause();
  onTestFinished(() => void socket.destroy());
  socket.write(`GET ${site.url}/ HTTP/1.1\r\nHost: ${site.host}\r\n\r\n`);
  await expect.poll(() => site.requests.length).toBe(1);
  for (let before = -1; before !== sent; await sleep(300)) before = sent;
  expect(sent).toBeLessThan(100);
});

test("connections and requests past a gateway's limit are refused, and their places come back", async () => {
  const site = await startPlainServer(endless);
  const { port, tunnel, fetch, refusals, files } = await startGateway(withSecret(site.host));
  const open = await Promise.all(
    Array.from({ length: 256 }, async () => {
      const secured = tls.connect({
        socket: (await tunnel(site.host)).socket,
        host: "127.0.0.1",
        ca: files["authority.pem"],
      });
      await once(secured, "secureConnect");
      return secured;
    }),
  );
  await once(connect(port, "127.0.0.1").resume(), "close");
  expect(refusals).toEqual(["A sandbox may have 256 connections open at once."]);
  for (const socket of open) socket.destroy();
  await sleep(500);

  const { socket } = await tunnel(site.host);
  socket.write(`GET / HTTP/1.1\r\nHost: ${site.host}\r\n\r\n`.repeat(300));
  await expect.poll(() => site.requests.length, { timeout: 20_000 }).toBe(256);
  await expect(fetch(site.url)).rejects.toMatchObject({ status: 429 });
  socket.destroy();
  await expect.poll(() => site.sockets.filter(({ destroyed }) => !destroyed).length, { timeout: 20_000 }).toBe(0);
  expect((await fetch(site.url)).status).toBe(200);
});

test.each([
  "\0\0\0\0",
  "GET /path HTTP/1.1\r\nHost: a\r\n\r\n",
  "CONNECT [ HTTP/1.1\r\n\r\n",
  "GET ftp://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
])("%j gets a 400", async (sent) => {
  const { port } = await startGateway({});
  const socket = connect(port, "127.0.0.1");
  socket.write(sent);
  expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 400/);
});

test("replicas that start together share one authority, whose key no sandbox gets", async () => {
  const options = { db: await testDatabase(), config: settingsOf({}), env: await serverEnv(), log };
  const [first, second] = await Promise.all([createEgress(options).files(), createEgress(options).files()]);
  expect(second).toEqual(first);
  expect(await createEgress(options).files()).toEqual(first);
  expect(first["ca-bundle.pem"]).toContain(first["authority.pem"]);
  expect(first["ca-bundle.pem"]).toContain(tls.rootCertificates[0]);
  expect(JSON.stringify(first)).not.toContain("PRIVATE KEY");
});
