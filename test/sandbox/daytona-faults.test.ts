import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { expect, test } from "vitest";
import type { DaytonaServer } from "../support/daytona-server/server.ts";
import { deploy } from "./daytona-setup.ts";
import { hasBubblewrap, patiently, skill } from "./harness.ts";

const it = test.skipIf(!hasBubblewrap);

function untilStarted(cloud: DaytonaServer) {
  const mark = join(cloud.sandboxes[0]!.played.machine.disk, "workspace/runs");
  return expect.poll(() => existsSync(mark), patiently).toBe(true);
}

it("tries every kind of request again after 429, 5xx and a broken connection", async () => {
  const { cloud, run, sandbox } = await deploy({ files: skill("a", { "a.txt": "skill\n" }) });
  const routes = [/GET \/api\/sandbox$/, /POST \/api\/(sandbox|snapshots)$/, /upload$/, /execute$/];
  for (const route of routes) for (const status of [429, 503, "drop"] as const) cloud.fail({ route, status });
  cloud.fail({ route: /proxy-url$/, status: 503 });
  const bytes = randomBytes(100_000);
  await sandbox.upload("in", bytes);
  expect(await run("cp in out; cat /skills/a/a.txt")).toMatchObject({ stdout: "skill\n", notes: [] });
  expect((await buffer((await sandbox.download("out")).content)).equals(bytes)).toBe(true);
});

it.for([/./, /execute$/])("passes on a throttle's wait that is too long, from %s", async (route) => {
  const { cloud, run } = await deploy();
  cloud.fail({ route, status: 429, retryAfter: 600 });
  await expect(run("true")).rejects.toMatchObject({ status: 503, retryAfterSeconds: 600 });
  expect((await run("echo back")).stdout).toBe("back\n");
});

it.for([502, "drop", "cut"] as const)("runs a command once when its answer is lost to %s", async (status) => {
  const { cloud, run } = await deploy();
  await run("true");
  cloud.fail({ route: /execute$/, status, afterWork: true, times: 2 });
  expect(await run("echo ran >> runs; cat runs; exit 4")).toMatchObject({ exitCode: 4, stdout: "ran\n", notes: [] });
  expect((await run("cat runs")).stdout).toBe("ran\n");
});

it("does not run a command again after the sandbox stopped under it, and stores what it had written", async () => {
  const { cloud, run, sandbox } = await deploy();
  await run("true");
  const running = run("echo ran >> draft; touch runs; sleep 100");
  await untilStarted(cloud);
  await cloud.stop(cloud.sandboxes[0]!);
  expect(await running).toMatchObject({ exitCode: 137, notes: [expect.stringContaining("not run again")] });
  expect(await text((await sandbox.download("draft")).content)).toBe("ran\n");
});

it("does not run a command again after the sandbox vanished under it, and runs the next in a new one", async () => {
  const { cloud, run } = await deploy({ files: skill("a") });
  await run("touch earlier", ["a"]);
  const running = run("touch runs; sleep 100");
  await untilStarted(cloud);
  await cloud.destroy(cloud.sandboxes[0]!);
  expect(await running).toMatchObject({ exitCode: 137, notes: [expect.stringContaining("Daytona lost the sandbox")] });
  expect(await run("ls . /skills", ["a"])).toMatchObject({ stdout: ".:\nearlier\n\n/skills:\na\n", notes: [] });
});

it("says so when a command's files could not be stored, and stores them with the next", async () => {
  const { cloud, run, sandbox } = await deploy();
  await run("true");
  const onOutput = () => cloud.fail({ route: /execute$/, status: 429, retryAfter: 600 });
  const { notes } = await run("echo x > out; echo done", [], { onOutput });
  expect(notes).toEqual([expect.stringContaining("not stored yet")]);
  await run("true");
  expect(await sandbox.takeChanges()).toEqual([{ path: "out", size: 2 }]);
});

it("names the key when Daytona refuses it", async () => {
  const { run } = await deploy({ env: { DAYTONA_API_KEY: "wrong" } });
  await expect(run("true")).rejects.toThrow("DAYTONA_API_KEY");
});
