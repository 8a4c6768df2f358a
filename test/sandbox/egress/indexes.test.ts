import { execFileSync } from "node:child_process";
import { join } from "node:path";
import type { TLSSocket } from "node:tls";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { readIndexSettings } from "../../../src/sandbox/egress/indexes.ts";
import { tempFolder } from "../../support/folders.ts";
import { clientIdentity, type Respond, startPlainServer, startTlsServer } from "../../support/tls-server.ts";
import { startPackageIndex } from "../package-index.ts";
import { log, needs, runProgram, startGateway } from "./harness.ts";

const PASSWORD = "p@ss/word-of-the-index";
const BASIC = `Basic ${btoa(`me:${PASSWORD}`)}`;
const loggedIn = (url: string) => url.replace("://", `://me:${encodeURIComponent(PASSWORD)}@`);

/** An index over TLS that serves only those who send this header. */
async function startPrivateIndex(authorization: string) {
  const packages = await startPackageIndex();
  const index = await startTlsServer(async (request, response) => {
    if (request.headers.authorization !== authorization) return response.writeHead(401).end("{}");
    const served = await fetch(packages.url + request.url);
    const type = served.headers.get("content-type") ?? "application/octet-stream";
    const body = /json/.test(type)
      ? (await served.text()).replaceAll(packages.url, index.url)
      : await served.arrayBuffer();
    response.writeHead(served.status, { "content-type": type }).end(Buffer.from(body as string));
  });
  return index;
}

async function setUp(respond?: Respond, more: object = {}) {
  const index = await startTlsServer(respond);
  const env = {
    PIP_INDEX_URL: loggedIn(`${index.url}/team/simple`),
    npm_config_registry: `${index.url}/team/open/`,
    ...more,
  };
  return { index, ...(await startGateway({ env, indexes: "operator" })) };
}

test.for([
  ["pip", "python3 -m pip install -q --no-input --disable-pip-version-check --target out tiny"],
  ["uv", "uv pip install -q --python python3 --target out tiny"],
])(
  "%s installs from a private index, whose credentials serve only whom the operator chose",
  async ([program, install], context) => {
    needs(context, program!);
    const index = await startPrivateIndex(BASIC);
    const env = { PIP_INDEX_URL: loggedIn(`${index.url}/simple`), PIP_CERT: index.caFile, NODE_EXTRA_CA_CERTS: "" };
    const command = `rm -rf out ~/.cache; ${install} && head -1 out/tiny.py`;
    const { run, access } = await startGateway({ env, indexes: "operator" });
    expect((await run(command)).stdout).toBe('VERSION = "2.0"\n');
    access.indexes = "thread";
    expect((await run(command)).code).not.toBe(0);
    expect(index.requests.at(-1)!.headers.authorization).toBeUndefined();
    const shared = await startGateway({ env, indexes: "thread", config: { index_credentials: "everyone" } });
    expect((await shared.run(command)).stdout).toBe('VERSION = "2.0"\n');
  },
);

test("npm installs a scope's package with the token in the server's ~/.npmrc, which the sandbox never sees", async (context) => {
  needs(context, "npm");
  const index = await startPrivateIndex("Bearer the-token-of-the-registry");
  const npmrc = [
    `registry=${index.url}/npm/`,
    `@team:registry=${index.url}/team/`,
    `//${index.host}/:_authToken=\${NPM_TOKEN}`,
    `cafile=${index.caFile}`,
    "ignore-scripts=true",
  ];
  const env = {
    HOME: tempFolder({ ".npmrc": npmrc.join("\r\n") }),
    NPM_TOKEN: "the-token-of-the-registry",
    NODE_EXTRA_CA_CERTS: "",
  };
  const { run, files, egress, access, refusals } = await startGateway({ env, indexes: "operator" });
  expect((await run("npm install --silent --prefix . tiny && ls node_modules/tiny")).stdout).toBe(
    "bin.sh\nindex.js\npackage.json\n",
  );
  await run("npm view @team/other");
  expect(index.requests.at(-1)!.url).toBe("/team/@team%2fother");
  expect(JSON.stringify([files, egress.variables(access)])).not.toContain(env.NPM_TOKEN);
  expect(refusals).toEqual([]);
});

test.for(["https", "http"])("nothing can be published, and nobody can log in, over %s", async (scheme, context) => {
  needs(context, "npm", "curl");
  const index = await (scheme === "https" ? startTlsServer : startPlainServer)((_request, response) =>
    response.end("{}"),
  );
  const env = { npm_config_registry: index.url, PIP_INDEX_URL: `${index.url}/simple` };
  const { run, refusals } = await startGateway({ env, indexes: "operator" });
  await run(
    `mkdir pkg; echo '{"name":"tiny","version":"1.0.0"}' > pkg/package.json; echo //${index.host}/:_authToken=mine > .npmrc`,
  );
  for (const command of [
    "cd pkg && npm publish",
    "npm login",
    `curl -fsS -u __token__:mine -F :action=file_upload -F content=@pkg/package.json ${index.url}/legacy/`,
    `curl -fsS -X GET -d upload ${index.url}`,
    `curl -fsS -X GET -H 'Transfer-Encoding: chunked' -d upload ${index.url}`,
    `curl -fsS '${index.url}/tiny?_method=DELETE'`,
  ]) {
    refusals.length = 0;
    expect((await run(command)).code, command).not.toBe(0);
    expect(refusals.join(), command).toContain("nothing can be published");
  }
  await run(`curl -u me:mine -b session=mine -H 'X-HTTP-Method-Override: PUT' ${index.url}/read`);
  expect(index.requests.at(-1)!.url).toBe("/read");
  expect(new Set(index.requests.map(({ method }) => method))).toEqual(new Set(["GET"]));
  expect(JSON.stringify(index.requests)).not.toMatch(/authorization|mine|override/);
});

test("an index's credentials go to its own URLs alone", async () => {
  const { index, fetch } = await setUp();
  const sentTo = async (path: string) =>
    fetch(index.url + path).then(() => index.requests.at(-1)!.headers.authorization);
  for (const path of ["/team/simple/tiny/", "/team/packages/tiny.whl"]) expect(await sentTo(path)).toBe(BASIC);
  for (const path of [
    "/",
    "/teammate/",
    "/team/open/tiny",
    "/team/../admin",
    "/team/..%2fadmin",
    "/team/-/npm/v1/tokens",
  ])
    expect(await sentTo(path), path).toBeUndefined();
});

test("npm's token for a host is not sent there over plain HTTP, unless the registry's URL says so", async () => {
  const index = await startPlainServer();
  for (const registry of ["https://npm.test", index.url]) {
    const env = { npm_config_registry: registry, [`npm_config_//${index.host}/:_authToken`]: "token" };
    await (await startGateway({ env, config: { index_hosts: [index.host] }, indexes: "operator" })).fetch(index.url);
  }
  expect(index.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, "Bearer token"]);
});

test("an index's pages, errors and redirects do not show its credentials, and its files pass untouched", async () => {
  const { index, fetch } = await setUp((request, response) => {
    const said = `${request.headers.authorization} ${PASSWORD} ${loggedIn(index.url)}/file`;
    if (request.url!.endsWith("part.whl"))
      return response.writeHead(206, { "content-range": request.headers.range }).end("part");
    const status = request.url!.endsWith(".whl") ? 404 : 200;
    const headers = { location: loggedIn(index.url), "set-cookie": "session=1", "content-encoding": "gzip" };
    response.writeHead(status, headers).end(gzipSync(said));
  });
  for (const path of ["/team/simple/tiny/", "/team/missing.whl"]) {
    const page = await fetch(index.url + path);
    expect(await page.text()).toBe(`Basic credential credential ${index.url}/file`);
    expect([page.headers.get("location"), page.headers.get("set-cookie")]).toEqual([index.url, null]);
  }
  const part = await fetch(`${index.url}/team/part.whl`, { headers: { range: "bytes=0-3" } });
  expect([part.headers.get("content-range"), await part.text()]).toEqual(["bytes=0-3", "part"]);
});

test("an access with no indexes reaches none, and a listed host answers only reads", async () => {
  const files = await startTlsServer();
  const { fetch, access } = await startGateway({ config: { index_hosts: [files.host] }, indexes: "thread" });
  expect(await (await fetch(files.url)).text()).toBe("reached");
  await expect(fetch(files.url, { method: "DELETE" })).rejects.toMatchObject({ code: "index_read_only" });
  access.indexes = "none";
  await expect(fetch(files.url)).rejects.toMatchObject({ code: "host_refused" });
});

test("an index that cannot be reached is named at the first try", async (context) => {
  needs(context, "npm", "pip");
  const { index, run, refusals } = await setUp(undefined, { NODE_EXTRA_CA_CERTS: "" });
  expect((await run("npm view tiny")).stderr).toContain(
    `The package index is not available. Cannot reach ${index.host}`,
  );
  await run("python3 -m pip download --disable-pip-version-check tiny");
  expect(refusals).toEqual([expect.stringContaining("certificate"), expect.stringContaining("certificate")]);
});

test("pip's trusted hosts and client certificate are used by the proxy", async () => {
  const index = await startTlsServer(
    (request, response) => response.end((request.socket as TLSSocket).getPeerCertificate().subjectaltname),
    {
      requestCert: true,
      rejectUnauthorized: false,
    },
  );
  const env = {
    PIP_INDEX_URL: index.url,
    PIP_TRUSTED_HOST: `https://mistaken.test/ ${index.host}`,
    PIP_CLIENT_CERT: join(tempFolder({ "client.pem": await clientIdentity() }), "client.pem"),
    NODE_EXTRA_CA_CERTS: "",
  };
  const { fetch, access, egress } = await startGateway({ env, indexes: "operator" });
  expect(await (await fetch(index.url)).text()).toBe("DNS:client");
  access.indexes = "thread";
  expect(await (await fetch(index.url)).text()).toBe("");
  expect(egress.indexPaths).toEqual([]);
});

test("pip's files and variables are read in pip's order, and given to uv too", async () => {
  const HOME = tempFolder({
    ".pip/pip.conf": "[global]\nindex-url = https://old.test/simple\nconstraint = /etc/pins.txt\n",
    ".config/pip/pip.conf": [
      "\uFEFF[install]",
      "Extra_Index_URL:",
      "    https://me:se%2Fcret@one.test/simple/",
      "    # a comment",
      "    http://two.test:8080/simple",
      "[global]",
      "  index-url = https://main.test/simple",
      "  extra-index-url = https://ignored.test",
      "[download]",
      "no-index = yes",
    ].join("\r\n"),
  });
  const env = {
    HOME,
    PIP_FIND_LINKS: "/srv/wheels file:///srv/more%20wheels",
    npm_config_registry: "https://npm.test",
  };
  const settings = readIndexSettings(env, log);
  const extra = ["https://one.test/simple/", "http://two.test:8080/simple"];
  expect(settings.variables).toMatchObject({
    PIP_INDEX_URL: "https://main.test/simple",
    UV_DEFAULT_INDEX: "https://main.test/simple",
    PIP_EXTRA_INDEX_URL: extra.join(" "),
    UV_INDEX: extra.join(" "),
    UV_FIND_LINKS: "/srv/wheels,file:///srv/more%20wheels",
    UV_CONSTRAINT: "/etc/pins.txt",
  });
  expect(settings.paths).toEqual(["/srv/wheels", "/srv/more wheels", "/etc/pins.txt"]);
  expect(await settings.withDefaults()).toEqual({
    pythonUrls: ["https://main.test/simple", ...extra],
    hosts: ["main.test:443", "one.test:443", "two.test:8080", "npm.test:443"],
  });
});

test("a password that spoils its URL is still kept from the sandbox", () => {
  const env = { HOME: tempFolder(), PIP_INDEX_URL: "https://me:se/cret@main.test/simple" };
  expect(readIndexSettings(env, log).variables.PIP_INDEX_URL).toBe("https://main.test/simple");
});

test("the default indexes are learned from npm, and from a Python that has no pip", async (context) => {
  needs(context, "npm", "pip");
  const HOME = tempFolder();
  execFileSync("python3", ["-m", "venv", "--without-pip", HOME]);
  const env = { HOME, PATH: process.env.PATH, PIP_CONFIG_FILE: "/dev/null" };
  const { pythonUrls, hosts } = await readIndexSettings(
    { ...env, PATH: `${HOME}/bin:${env.PATH}` },
    log,
  ).withDefaults();
  const help = (await runProgram("python3", ["-m", "pip", "install", "--help"], { env: { ...env, COLUMNS: "500" } }))
    .stdout;
  expect(pythonUrls).toHaveLength(1);
  expect(help).toContain(pythonUrls[0]!.replace(/\/$/, ""));
  const registry = new URL((await runProgram("npm", ["config", "get", "registry"], { env })).stdout);
  expect(hosts).toHaveLength(3);
  expect(hosts.map((host) => host.split(":")[0])).toContain(registry.hostname);
});
