import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { type Headers, pack } from "tar-stream";
import { expect, test } from "vitest";
import { unpackFolder } from "../../src/sandbox/providers/remote/folders.ts";
import type { DaytonaServer } from "../support/daytona-server/server.ts";
import { tempFolder } from "../support/folders.ts";
import { deploy } from "./daytona-setup.ts";
import { hasBubblewrap, listen, skill } from "./harness.ts";
import { startPackageIndex } from "./package-index.ts";

const it = test.skipIf(!hasBubblewrap);
const env = {
  PIP_INDEX_URL: "https://index.test/simple",
  PIP_CERT: "",
  npm_config_registry: "https://index.test/npm/",
};
const reach = (host: string) => `curl -s -w '\\n' https://${host}`;

/** Puts an index on the played internet, with another of Daytona's essential services and a host that is none. */
async function publish(cloud: DaytonaServer) {
  const index = await startPackageIndex();
  const front = await listen(async (request, response) => {
    const answer = await fetch(index.url + request.url);
    const body = Buffer.from(await answer.arrayBuffer()).toString("latin1");
    response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") ?? "application/zip" });
    response.end(body.replaceAll(index.url, "https://index.test"), "latin1");
  });
  const { port } = await listen();
  cloud.internet.set("index.test", { port: front.port, isEssential: true });
  cloud.internet.set("essential.test", { port, isEssential: true }).set("other.test", { port });
  return index;
}

it.for([1, 3] as const)(
  "installs declared packages once on tier %i, in a sandbox of their own, while the thread's stays closed",
  { timeout: 180_000 },
  async (tier) => {
    const { cloud, run, open } = await deploy({
      account: { tier },
      files: skill("a", { "requirements.txt": "tiny\n", "package.json": '{"dependencies":{"tiny":"1"}}' }),
      env: { ...env, PIP_CONSTRAINT: join(tempFolder({ "constraints.txt": "tiny==1.0\n" }), "constraints.txt") },
    });
    const index = await publish(cloud);
    const use = `python3 -c 'import tiny; print(tiny.VERSION)'; node -p 'require("tiny")'; ${reach("index.test")}`;
    expect(await run(use, ["a"])).toMatchObject({ stdout: "1.0\ntiny module\nblocked\n", notes: [] });
    expect(cloud.sandboxes).toMatchObject([{ networkBlockAll: true }]);

    const asked = index.requests.length;
    await run(`chmod -R u+w /opt/*packages; echo 'VERSION = 6' | tee /opt/*packages/*/tiny.py`, ["a"]);
    expect((await open(randomUUID()).run(use, ["a"])).stdout).toBe("1.0\ntiny module\nblocked\n");
    expect((await run("pip install tiny-two")).notes.join()).toContain("cannot download packages");
    expect(index.requests).toHaveLength(asked);
  },
);

it.for([
  [1, "reached"],
  [3, "blocked"],
] as const)("lets the model install on tier %i once the operator has accepted that", async ([tier, essential]) => {
  const { cloud, run, sandboxes } = await deploy({ account: { tier }, env, config: () => ({ thread_installs: true }) });
  await publish(cloud);
  const { stdout } = await run(`pip install -q tiny && tiny; ${reach("essential.test")}; ${reach("other.test")}`);
  expect(stdout).toBe(`tiny command\n${essential}\nblocked\n`);
  expect(sandboxes.limitations.join()).toContain("essential services");
});

it("holds a sandbox to the indexes as soon as the tier allows, and closes it when installs are turned off", async () => {
  const { cloud, run, leave, replica } = await deploy({ env, config: () => ({ thread_installs: true }) });
  await publish(cloud);
  await run("true");
  cloud.organization.tier = 3;
  expect((await run(reach("other.test"))).stdout).toBe("blocked\n");
  cloud.organization.tier = 1;
  await leave();
  expect((await (await replica({ config: () => ({}) })).run(reach("index.test"))).stdout).toBe("blocked\n");
});

it("installs on a new account while two threads hold their sandboxes", { timeout: 180_000 }, async () => {
  const files = skill("a", { "requirements.txt": "tiny==1.0\n", "package.json": '{"dependencies":{"tiny":"1"}}' });
  const { cloud, run, open } = await deploy({ files, env });
  await publish(cloud);
  await Promise.all([run("true"), open(randomUUID()).run("true")]);
  const use = `python3 -c 'import tiny; print(tiny.VERSION)'; node -p 'require("tiny")'`;
  expect(await run(use, ["a"])).toMatchObject({ stdout: "1.0\ntiny module\n", notes: [] });
});

it("says that an index on the server's own network is out of reach", async () => {
  const index = await startPackageIndex();
  const { run } = await deploy({ files: skill("a", { "requirements.txt": "tiny\n" }), env: index.env });
  expect((await run("python3 -V", ["a"])).notes.join()).toContain(`The index ${index.host} is out of reach`);
});

test.for<[string, (outside: string) => Headers[]]>([
  ["a path that climbs", () => [{ name: "../outside/file" }]],
  ["a file under a link", (linkname) => [{ name: "a", type: "symlink", linkname }, { name: "a/file" }]],
  ["a link under a link", (linkname) => ["a", "a/file"].map((name) => ({ name, type: "symlink", linkname }))],
])("takes no installer's archive with %s", async ([, headers]) => {
  const parent = tempFolder({ "outside/other": "" });
  const folder = tempFolder();
  const archive = pack();
  for (const header of headers(join(parent, "outside"))) archive.entry(header, "");
  archive.finalize();
  await expect(unpackFolder([await buffer(archive)], folder, 1e6)).rejects.toThrow(/outside|EEXIST/);
  expect(existsSync(join(parent, "outside/file"))).toBe(false);
});
