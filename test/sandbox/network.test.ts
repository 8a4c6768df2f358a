import { describe, expect, test } from "vitest";
import { startTlsServer } from "../support/tls-server.ts";
import { engine, hasBubblewrap, listen, patiently, proxied, skill, startSandboxes } from "./harness.ts";

const TOKEN = "s3cret-value";

const clients = {
  curl: (url: string) => `curl -sSf -H "Authorization: Bearer $TOKEN" ${url}`,
  python: (url: string) =>
    `python3 -c "import os, urllib.request as r; print(r.urlopen(r.Request('${url}', headers={'Authorization': 'Bearer ' + os.environ.get('TOKEN', '')})).read().decode(), end='')"`,
  node: (url: string) =>
    `node -e "fetch('${url}', { headers: { authorization: 'Bearer ' + process.env.TOKEN } }).then(async (r) => r.ok ? process.stdout.write(await r.text()) : process.exit(1))"`,
};

/** A host that sends back the credentials that it got, and a skill that is granted a secret for it. */
async function startWithSecret() {
  const api = await startTlsServer((request, response) => response.end(request.headers.authorization));
  const grant = { skill: "api", hosts: [api.host], secrets: ["TOKEN"], allow: ["GET /open/**"] };
  const started = await startSandboxes(proxied, skill("api"), {
    config: (source) => ({ grants: [{ ...grant, source }] }),
    env: { TOKEN, NODE_EXTRA_CA_CERTS: api.caFile },
  });
  return { ...started, api };
}

describe.skipIf(!engine && !hasBubblewrap)("the network of a real sandbox", () => {
  test.for(Object.entries(clients))("%s reaches a loaded skill's hosts, and no others", async ([, client]) => {
    const [granted, other] = [await listen(), await listen()];
    const config = (source: string) => ({ grants: [{ skill: "web", source, hosts: [granted.host] }] });
    const { run, open } = await startSandboxes(proxied, skill("web"), { config });
    expect(await run(client(granted.url), ["web"])).toMatchObject({ stdout: "reached", notes: [] });
    expect((await run(client(other.url), ["web"])).exitCode).not.toBe(0);
    await open().run(`cat /skills/web/SKILL.md; ${client(granted.url)}`);
    await run(`echo > /dev/tcp/127.0.0.1/${other.port}`, ["web"]);
    expect([granted.requests.length, other.requests.length]).toEqual([1, 0]);
  });

  test.for(Object.entries(clients))(
    "%s sends a secret over TLS and gets only the placeholder back",
    async ([, client]) => {
      const { run, api } = await startWithSecret();
      const { stdout } = await run(`${client(`${api.url}/open/a`)} | rev`, ["api"]);
      expect(stdout.split("").reverse().join("").trim()).toMatch(/^Bearer skillhost_placeholder_TOKEN_\w+$/);
      const refused = await run(client(`${api.url}/closed`), ["api"]);
      expect(refused.notes.join()).toContain("GET /open/**");
      expect(api.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual([
        ["/open/a", `Bearer ${TOKEN}`],
      ]);
    },
  );

  test("no file or process in the sandbox holds the value", async () => {
    const { run, api } = await startWithSecret();
    await run(clients.curl(`${api.url}/open/a`), ["api"]);
    const search =
      "grep -rlsF --exclude=*.text -D skip -f - /proc/[0-9]*/{environ,cmdline} /opt/skillhost /run /tmp ~ /workspace /var/skillhost";
    expect((await run(search, ["api"], { stdin: TOKEN })).stdout).toBe("");
    expect((await run(search, ["api"], { stdin: "skillhost_placeholder" })).stdout).toContain("environ");
  });

  test("a process that outlives the run cannot use the secret until the thread is in use again", async () => {
    const { run, api, sandbox, thread, open } = await startWithSecret();
    await run(
      `while :; do ${clients.curl(`${api.url}/open/a`)} || echo refused >> log; sleep 0.05; done &>/dev/null &`,
      ["api"],
    );
    await expect.poll(() => api.requests.length, patiently).toBeGreaterThan(0);
    await sandbox.release();
    const later = open(thread);
    await expect.poll(() => later.sandbox.list(), patiently).toHaveLength(1);
    const before = api.requests.length;
    await expect.poll(async () => (await later.sandbox.list())[0]!.size, patiently).toBeGreaterThan(40);
    expect(api.requests).toHaveLength(before);
    await later.run("true", ["api"]);
    await expect.poll(() => api.requests.length, patiently).toBeGreaterThan(before);
  });
});
