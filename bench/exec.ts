// What a command costs in a bubblewrap thread, beside a bare shell. Run: npx tsx bench/exec.ts
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { operator } from "../src/access/caller.ts";
import { removeTree } from "../src/sandbox/files/remove-tree.ts";
import { putFile } from "../src/sandbox/folder-cache.ts";
import { createSandboxes } from "../src/sandbox/sandboxes.ts";
import type { ThreadSandbox } from "../src/sandbox/thread-sandbox.ts";
import { loadSettings } from "../src/service/settings.ts";
import { openStore } from "../src/service/store.ts";
import { cpuMs } from "./turn/process-tree.ts";

const ROUNDS = 200;
const ALLOWED_MS = 10;
const CROWDED_MS = 300;
const MB = 1024 * 1024;

const cwd = mkdtempSync(join(tmpdir(), "skillhost-bench-"));
for (const [name, files] of [
  ["small", 2],
  ["large", 1000],
] as const) {
  await putFile(cwd, `skills/${name}/SKILL.md`, `---\nname: ${name}\ndescription: Says ok.\n---\nRun run.sh.\n`);
  await putFile(cwd, `skills/${name}/run.sh`, "#!/bin/sh\necho ok\n", true);
  for (let file = 2; file < files; file++)
    await putFile(cwd, `skills/${name}/docs/${file}.md`, `${file} `.repeat(1000));
}
const env = { PATH: process.env.PATH, HOME: process.env.HOME, SKILLHOST_SANDBOX: "bubblewrap" };
const store = await openStore(await loadSettings({ cwd, env }));
await store.registry.seed({ sources: [join(cwd, "skills")] });
const snapshot = await store.registry.snapshot({ owner: operator });
const { dataDir, config } = store.settings;
const sandboxes = await createSandboxes({ db: store.db, dataDir, config: config.sandbox, env, log: store.log });
const open = (): ThreadSandbox => sandboxes.open({ id: randomUUID(), tenant: operator.tenant });

function expectOk(output: string): void {
  if (!output.endsWith("ok\n")) throw new Error(`The command printed ${JSON.stringify(output.slice(-200))}.`);
}

async function run(sandbox: ThreadSandbox, skill: string, command = `/skills/${skill}/run.sh`): Promise<void> {
  expectOk((await sandbox.exec({ command, skills: { snapshot, loaded: [skill], read: [] } })).stdout);
}

async function bare(): Promise<void> {
  const child = spawn("bash", ["-c", join(cwd, "skills/small/run.sh")]);
  expectOk((await Promise.all([text(child.stdout), once(child, "exit")]))[0]);
}

async function time(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

function percentile(times: number[], fraction: number): number {
  return times.toSorted((a, b) => a - b)[Math.floor(times.length * fraction)] ?? NaN;
}

function report(what: string, ms: number): void {
  console.log(`${ms.toFixed(1).padStart(8)} ms  ${what}`);
}

async function newThread(): Promise<void> {
  const sandbox = open();
  await run(sandbox, "small");
  await sandbox.takeChanges();
  await sandbox.release();
}

const warm = open();
// An empty workspace would spare each command its scan.
await warm.upload("data.csv", Buffer.from("a,b\n"));
report("the first command of a process", await time(() => run(warm, "small")));

const times = { bare: [] as number[], warm: [] as number[] };
for (let round = 0; round < ROUNDS; round++) {
  times.bare.push(await time(bare));
  times.warm.push(await time(() => run(warm, "small")));
}
for (const [name, list] of Object.entries(times)) {
  report(
    `${name}: median (quartiles ${percentile(list, 0.25).toFixed(1)} and ${percentile(list, 0.75).toFixed(1)})`,
    percentile(list, 0.5),
  );
}
const overhead = percentile(times.warm, 0.5) - percentile(times.bare, 0.5);
report(`warm less bare; at most ${ALLOWED_MS} is allowed`, overhead);
if (overhead > ALLOWED_MS) process.exitCode = 1;

const before = { own: process.cpuUsage(), all: cpuMs(process.pid) };
for (let round = 0; round < ROUNDS; round++) await newThread();
const own = process.cpuUsage(before.own);
report("CPU for a new thread with one command: server and launcher", (cpuMs(process.pid) - before.all) / ROUNDS);
report("of which the server", (own.user + own.system) / 1000 / ROUNDS);

report("a skill of 1,000 files, first use", await time(() => run(warm, "large")));
report("the same in another thread", await time(() => run(open(), "large")));
report("10 MB of output", await time(() => run(warm, "small", `yes | head -c ${10 * MB}; echo ok`)));
report("a 100 MB upload", await time(() => warm.upload("big", Readable.from(Array(100).fill(Buffer.alloc(MB))))));
report("its download", await time(async () => once((await warm.download("big")).content.resume(), "end")));

const crowded = open();
const fill = "for folder in {1..100}; do mkdir $folder; (cd $folder; seq 1000 | split -l 1 -a 3); done; echo ok";
const stalls = monitorEventLoopDelay({ resolution: 1 });
stalls.enable();
report("making and storing 100,000 files", await time(() => run(crowded, "small", fill)));
report("the longest that this held the server's thread", stalls.max / 1e6);
for (const [what, command] of Object.entries({ "`echo`": "echo ok", "a change to one": "echo 1 >> 1/xaaa; echo ok" })) {
  stalls.reset();
  const cpu = process.cpuUsage();
  const each = [];
  for (let round = 0; round < 9; round++) each.push(await time(() => run(crowded, "small", command)));
  const { user, system } = process.cpuUsage(cpu);
  report(`${what} among them: median`, percentile(each, 0.5));
  report("of which the server's CPU", (user + system) / 1000 / each.length);
  report("the longest that it held the server's thread", stalls.max / 1e6);
  if (command === "echo ok" && percentile(each, 0.5) > CROWDED_MS) process.exitCode = 1;
}

await sandboxes.close();
await store.close();
await removeTree(cwd);
