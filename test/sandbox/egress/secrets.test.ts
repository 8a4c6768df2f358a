import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { tempFolder } from "../../support/folders.ts";
import { type Respond, startPlainServer, startTlsServer } from "../../support/tls-server.ts";
import { needs, resolveToLoopback, startGateway, TOKEN } from "./harness.ts";

const echo: Respond = (request, response) => response.end(request.headers.authorization);

async function setUp(respond: Respond = echo, allow: unknown = "any") {
  const site = await startTlsServer(respond);
  const proxy = await startGateway({ grants: [{ secrets: ["TOKEN"], hosts: [site.host], allow }] });
  const placeholder = proxy.secrets.TOKEN!;
  const bearer = { authorization: `Bearer ${placeholder}` };
  const curl = (args: string) => proxy.run(`curl -sS -H "Authorization: Bearer $TOKEN" ${args}`);
  return { site, placeholder, bearer, curl, ...proxy };
}

test.for([
  ["curl", `curl -sS -H "Authorization: Bearer $TOKEN" URL`],
  [
    "python3",
    `python3 -c '
import os, ssl, urllib.request as web
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(web.urlopen(web.Request("URL", headers={"Authorization": "Bearer " + os.environ["TOKEN"]}), context=strict).read().decode())'`,
  ],
  [
    "node",
    `node -e 'fetch("URL", { headers: { authorization: "Bearer " + process.env.TOKEN } }).then((r) => r.text()).then(console.log)'`,
  ],
])("%s sends the value and sees only the placeholder, with and without TLS", async ([program, command], context) => {
  needs(context, program!);
  const sites = [await startTlsServer(echo), await startPlainServer(echo)];
  const grants = [{ secrets: ["TOKEN"], hosts: sites.map(({ host }) => host), allow: ["GET /**"] }];
  const { run, secrets } = await startGateway({ grants, env: { TOKEN: `${TOKEN}\n` } });
  for (const site of sites) {
    const { stdout, stderr } = await run(command!.replace("URL", site.url));
    expect(stdout.trim() + stderr).toBe(`Bearer ${secrets.TOKEN}`);
    expect(site.requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${TOKEN}`]);
  }
});

test("gh works with the placeholder", async (context) => {
  needs(context, "gh");
  // Go never sends loopback to a proxy, so the host needs a name.
  resolveToLoopback("hub.test");
  const site = await startTlsServer(
    (request, response) => response.end(JSON.stringify(request.headers.authorization)),
    {
      name: "hub.test",
    },
  );
  const { run, secrets } = await startGateway({
    grants: [
      { secrets: { GH_ENTERPRISE_TOKEN: "TOKEN" }, hosts: [site.host], allow: ["GET /api/v3/user"] },
      { hosts: [`127.0.0.1:${site.port}`] },
    ],
  });
  const gh = `GH_NO_UPDATE_NOTIFIER=1 GH_TELEMETRY=false GH_HOST=hub.test gh api ${site.url}/api/v3/user`;
  expect((await run(gh)).stdout).toBe(`"token ${secrets.GH_ENTERPRISE_TOKEN}"`);
  expect(site.requests[0]!.headers.authorization).toBe(`token ${TOKEN}`);
  expect((await run(`${gh} -X DELETE`)).stdout).toContain("may not be sent with this DELETE");
});

test("git clones with Basic authentication, and pushes only if that is allowed", async (context) => {
  needs(context, "git");
  const root = tempFolder();
  execFileSync("git", ["init", "-q", "--bare", "-b", "main", `${root}/repo.git`]);
  const { run, site, access } = await setUp(async (request, response) => {
    if (request.headers.authorization !== `Basic ${btoa(`me:${TOKEN}`)}`)
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    const [PATH_INFO, QUERY_STRING = ""] = request.url!.split("?");
    const cgi = {
      PATH_INFO,
      QUERY_STRING,
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers["content-type"],
    };
    const own = { GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "me", PATH: process.env.PATH };
    const backend = spawn("git", ["http-backend"], { env: { ...cgi, ...own } });
    request.pipe(backend.stdin);
    const output = Buffer.concat(await backend.stdout.toArray());
    const type = /content-type: (.*)/i.exec(output.toString())![1]!;
    response.setHeader("content-type", type).end(output.subarray(output.indexOf("\r\n\r\n") + 4));
  });
  const url = `https://me:$TOKEN@${site.host}/repo.git`;
  const push = `head -c 3000000 /dev/urandom > big && git add big && git -c user.name=a -c user.email=a@a.test commit -qm big && git push -q origin HEAD:main`;
  expect(await run(`git clone -q ${url} one && cd one && ${push}`)).toMatchObject({ code: 0 });
  access.granted[0]!.secrets[0]!.allow = ["GET /repo.git/info/refs", "POST /repo.git/git-upload-pack"];
  expect(await run(`git clone -q ${url} two && cmp one/big two/big`)).toMatchObject({ code: 0 });
  expect((await run(`cd two && ${push}`)).stderr).toContain("403");
});

test("a reply that echoes the value in its head, in pieces or compressed shows the placeholder", async (context) => {
  needs(context, "curl");
  const { curl, site, placeholder } = await setUp(async (request, response) => {
    const said = request.headers.authorization!;
    const packed = { "/gzip": gzipSync, "/deflate": deflateSync, "/br": brotliCompressSync }[request.url!];
    if (packed) return response.setHeader("content-encoding", request.url!.slice(1)).end(packed(said));
    response.writeHead(302, said, {
      location: `/next?said=${encodeURIComponent(said)}`,
      "x-said": said,
      trailer: "x-late",
    });
    for (const letter of said) await sleep(2, response.write(letter));
    response.addTrailers({ "x-late": said });
    response.end();
  });
  const { stdout } = await curl(`-i ${site.url}`);
  expect(stdout).not.toContain(TOKEN.slice(0, 7));
  expect(stdout.split(placeholder)).toHaveLength(4);
  for (const path of ["gzip", "deflate"])
    expect((await curl(`--compressed ${site.url}/${path}`)).stdout).toBe(`Bearer ${placeholder}`);
  expect((await curl(`--compressed ${site.url}/br`)).stdout).toContain("cannot be checked for secrets");
});

test("an echoed Basic header comes back as it was sent, whatever the length of the user's name", async () => {
  const { fetch, site, placeholder } = await setUp();
  for (const user of ["a", "ab", "abc"]) {
    const authorization = `Basic ${btoa(`${user}:${placeholder}`)}`;
    expect(await (await fetch(site.url, { headers: { authorization } })).text()).toBe(authorization);
    expect(site.requests.at(-1)!.headers.authorization).toBe(`Basic ${btoa(`${user}:${TOKEN}`)}`);
  }
});

test("a value that the host has stored cannot be read later, whole or in ranges", async () => {
  const { fetch, site, placeholder, access } = await setUp((request, response) => {
    if (!request.headers.range && request.url === "/") return response.end(`log: ${TOKEN}`);
    response.writeHead(206, { "content-range": "bytes 0-5/40" }).end(TOKEN.slice(0, 6));
  });
  access.withSecrets = false;
  expect(await (await fetch(site.url, { headers: { range: "bytes=5-10" } })).text()).toBe(`log: ${placeholder}`);
  await expect(fetch(`${site.url}/?part=1`)).rejects.toMatchObject({ code: "reply_refused" });
});

test("events and binary data pass whole, and an event is not held up", async () => {
  const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, index) => index % 251));
  const { fetch, site } = await setUp((request, response) =>
    request.url === "/" ? response.end(bytes) : response.write("data: é\n\n"),
  );
  expect(bytes.equals(Buffer.from(await (await fetch(site.url)).arrayBuffer()))).toBe(true);
  const events = (await fetch(`${site.url}/events`)).body!.getReader();
  expect(Buffer.from((await events.read()).value).toString()).toBe("data: é\n\n");
  await events.cancel();
});

test("the value goes to no other host: not by a redirect, nor as another skill's", async (context) => {
  needs(context, "curl");
  const [open, others] = [await startTlsServer(echo), await startTlsServer(echo)];
  const site = await startTlsServer((_request, response) => response.writeHead(307, { location: open.url }).end());
  const { run, secrets } = await startGateway({
    grants: [
      { secrets: ["TOKEN"], hosts: [site.host], allow: "any" },
      { secrets: ["OTHER"], hosts: [others.host], allow: "any" },
      { hosts: [open.host] },
    ],
    env: { OTHER: "another-value" },
  });
  const curl = `curl -sS --location-trusted -H "Authorization: $TOKEN"`;
  expect((await run(`${curl} ${site.url}`)).stdout).toBe(secrets.TOKEN);
  expect(open.requests[0]!.headers.authorization).toBe(secrets.TOKEN);
  expect((await run(`${curl} ${others.url}`)).stdout).toContain("TOKEN is not granted for");
  expect(others.requests).toEqual([]);
});

test("two skills can know different secrets by one name, and each host gets its own", async () => {
  const sites = [await startTlsServer(), await startTlsServer()];
  const grants = sites.map(({ host }, index) => ({ secrets: { KEY: `KEY_${index}` }, hosts: [host], allow: "any" }));
  const { fetch, secrets } = await startGateway({ grants, env: { KEY_0: "first-value", KEY_1: "second-value" } });
  for (const { url } of sites) await fetch(url, { headers: { "x-api-key": secrets.KEY! } });
  expect(sites.map(({ requests }) => requests[0]!.headers["x-api-key"])).toEqual(["first-value", "second-value"]);
});

test("a request in a tunnel goes to the tunnel's host, whatever its Host, URL or server name say", async () => {
  const { tunnel, site, files, placeholder } = await setUp();
  const other = await startTlsServer();
  async function send(target: string, host: string) {
    const { socket } = await tunnel(site.host);
    const secured = tls.connect({
      socket,
      servername: "other.test",
      ca: files["authority.pem"],
      checkServerIdentity: () => undefined,
    });
    await once(secured, "secureConnect");
    expect(secured.getPeerCertificate().subjectaltname).toBe("DNS:localhost, IP Address:127.0.0.1");
    secured.write(`${target} HTTP/1.1\r\nHost: ${host}\r\nAuthorization: ${placeholder}\r\nConnection: close\r\n\r\n`);
    return (await text(secured)).slice(9, 12);
  }
  const names: unknown[] = [];
  site.server.on("secureConnection", (socket) => names.push(socket.servername));
  expect(await send("GET /", other.host)).toBe("421");
  expect(await send(`GET ${other.url}/`, other.host)).toBe("400");
  expect(await send(`CONNECT ${other.host}`, other.host)).toBe("400");
  expect(await send(`GET //${other.host}/`, site.host)).toBe("200");
  expect([names, site.requests.length, other.sockets]).toEqual([[false], 1, []]);
});

test("a secret is refused in a URL, in a header that is not for credentials, and between runs", async () => {
  const { fetch, site, placeholder, bearer, access, refusals } = await setUp();
  await expect(fetch(`${site.url}/?key=${placeholder}`)).rejects.toThrow("only into headers");
  await expect(fetch(site.url, { headers: { "content-type": placeholder } })).rejects.toThrow("not for credentials");
  access.withSecrets = false;
  await expect(fetch(site.url, { headers: bearer })).rejects.toThrow("only while the thread has a run");
  expect([site.requests, refusals.length]).toEqual([[], 3]);
});

test("a body passes as it is, but cannot change the method of a request that a list allowed", async () => {
  const bodies: string[] = [];
  const { fetch, site, placeholder, bearer } = await setUp(
    (request, response) => text(request).then((body) => response.end(String(bodies.push(body))), Boolean),
    ["POST /issues"],
  );
  const post = (body: string) => fetch(`${site.url}/issues`, { method: "POST", headers: bearer, body });
  await post(`payment_method=${placeholder}`);
  for (const body of [
    "_method=DELETE",
    "a=1&%5Fm%65thod=PUT",
    '{"\\u005fmethod":"DELETE"}',
    'form-data; name="_method"',
  ])
    await expect(post(body)).rejects.toThrow("may not change its method");
  expect(bodies).toEqual([`payment_method=${placeholder}`]);
});

test("a host whose certificate the server does not trust gets no request", async () => {
  const [site, misnamed] = [await startTlsServer(), await startTlsServer(undefined, { name: "other.test" })];
  const grants = [{ secrets: ["TOKEN"], hosts: [site.host, `127.0.0.1:${misnamed.port}`], allow: "any" }];
  const { fetch } = await startGateway({ grants, env: { NODE_EXTRA_CA_CERTS: "" } });
  await expect(fetch(site.url)).rejects.toThrow(/Cannot reach .* certificate/);
  const trusting = await startGateway({ grants, env: { NODE_EXTRA_CA_CERTS: "", SSL_CERT_FILE: site.caFile } });
  await expect(trusting.fetch(`https://127.0.0.1:${misnamed.port}`)).rejects.toThrow("does not match");
  expect([site.requests, misnamed.requests]).toEqual([[], []]);
  expect((await trusting.fetch(site.url)).status).toBe(200);
});
