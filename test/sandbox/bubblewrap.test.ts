import { execFileSync, spawn, spawnSync } from "node:child_process";
import { setMaxListeners } from "node:events";
import { existsSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { getPriority } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { describe, expect, onTestFinished, test } from "vitest";
import { machineEnv, mainFile } from "../support/cli.ts";
import { skillMd, tempFolder } from "../support/folders.ts";
import { hasBubblewrap, patiently, skill, sleepers, startSandboxes, uniqueSeconds } from "./harness.ts";

const hold = (megabytes: number) => `python3 -c 'import time; held = b"x" * (${megabytes} << 20); time.sleep(50)'`;

describe.skipIf(!hasBubblewrap)("bubblewrap", () => {
  test("a thread that runs nothing leaves nothing on disk", async () => {
    const { sandbox, dataDir } = await startSandboxes("bubblewrap");
    expect([await sandbox.list(), await sandbox.takeChanges()]).toEqual([[], []]);
    await sandbox.release();
    expect(existsSync(join(dataDir, "sandbox"))).toBe(false);
  });

  test("scripts can open the standard streams by name, and have a user", async () => {
    const { run } = await startSandboxes("bubblewrap");
    const result = await run("echo 1 >&2; cat /dev/stdin > /dev/stderr; whoami > /dev/stdout", [], { stdin: "2\n" });
    expect(result).toMatchObject({ stdout: "user\n", stderr: "1\n2\n" });
  });

  test("a command has a lower priority than the server", async () => {
    const { run } = await startSandboxes("bubblewrap");
    expect(Number((await run("nice")).stdout)).toBe(Math.min(19, getPriority() + 10));
  });

  test("a command is never the machine's root, and can write only in its own folders", async () => {
    const { run } = await startSandboxes("bubblewrap");
    const { stdout } = await run(
      "test -O /dev/null && echo owner; for d in / /usr /etc /dev /skills /opt/skillhost; do touch $d/x && echo $d; done",
    );
    expect(stdout).toBe("");
  });

  test("a command can neither end its sandbox nor find its own text among the processes", async () => {
    const { run } = await startSandboxes("bubblewrap");
    const seconds = uniqueSeconds();
    await run(`sleep ${seconds} &`);
    expect(await run(`pkill -f 'sleep ${seconds}'; echo alive`)).toMatchObject({ stdout: "alive\n", notes: [] });
    expect((await run("pgrep -f 'job|script|node'")).stdout).toBe("");
    await run("kill -9 -1; kill -9 1");
    expect((await run("echo again")).stdout).toBe("again\n");
  });

  test("a background process that keeps printing neither holds up nor joins later output", async () => {
    const { run } = await startSandboxes("bubblewrap");
    await run("(until [ -e go ]; do sleep 0.02; done; seq 100000; touch printed) &");
    expect((await run("touch go; until [ -e printed ]; do sleep 0.02; done; echo own")).stdout).toBe("own\n");
  });

  test("a process that is just starting its program when the command ends is not taken for gone", async () => {
    const { run, db } = await startSandboxes("bubblewrap");
    await run(`echo 'exec bash "$0"' > /tmp/again; bash /tmp/again &>/dev/null &`);
    for (let round = 0; round < 40; round++) {
      await run("true");
      const { state } = await db.selectFrom("workspaces").select("state").executeTakeFirstOrThrow();
      expect(JSON.parse(state).processes).toBe(true);
    }
  });

  test("a process that keeps its command's output open does not keep that command's caller in memory", async () => {
    const { run } = await startSandboxes("bubblewrap");
    setFlagsFromString("--expose-gc");
    const collect = runInNewContext("gc");
    const listener = await (async () => {
      const onOutput = () => {};
      await run("sleep 100 &", [], { onOutput });
      return new WeakRef(onOutput);
    })();
    await expect.poll(() => (collect(), listener.deref() === undefined), patiently).toBe(true);
  });

  test("a sandbox with nothing running costs no process", async () => {
    const { run, sandbox, thread } = await startSandboxes("bubblewrap");
    const processes = () => spawnSync("pgrep", ["-f", thread.id]).stdout.toString();
    await run("true");
    expect(processes()).not.toBe("");
    await sandbox.release();
    await expect.poll(processes, patiently).toBe("");
  });

  test("no process is left after kill -9 of the server", async () => {
    const seconds = uniqueSeconds();
    const options = { cwd: tempFolder(), env: machineEnv, stdio: "ignore" } as const;
    const server = spawn(process.execPath, [mainFile, "exec", `setsid sleep ${seconds} & sleep ${seconds}`], options);
    onTestFinished(() => void server.kill("SIGKILL"));
    await expect.poll(() => sleepers(seconds), patiently).toHaveLength(2);
    const launcher = readFileSync(`/proc/${server.pid}/task/${server.pid}/children`, "utf8").trim();
    server.kill("SIGKILL");
    await expect.poll(() => sleepers(seconds), patiently).toEqual([]);
    await expect.poll(() => existsSync(`/proc/${launcher}/cwd`), patiently).toBe(false);
  });

  test("limits on memory, processes and file size hold, and are named", async () => {
    const config = () => ({ memory_mb: 100, max_processes: 20, max_file_mb: 1 });
    const { run, sandbox } = await startSandboxes("bubblewrap", {}, { config });
    const notes = async (command: string) => (await run(command)).notes.join();
    expect(await notes(hold(150))).toContain("sandbox.memory_mb");
    expect(await notes(`${hold(45)} & ${hold(45)} & ${hold(45)}`)).toContain("sandbox.memory_mb");
    expect(await notes("ulimit -f unlimited; head -c 2000000 /dev/zero > big; true")).toContain("sandbox.max_file_mb");
    expect(await sandbox.list()).toEqual([{ path: "big", size: 1024 * 1024 }]);
    expect(
      await notes(`python3 -c 'import subprocess; [subprocess.Popen(["sleep", "30"]) for _ in range(80)][0].wait()'`),
    ).toContain("sandbox.max_processes");
  });

  test("memory that is reserved but not used does not count", async () => {
    const { run } = await startSandboxes("bubblewrap", {}, { config: () => ({ memory_mb: 200 }) });
    const code = `import mmap, threading, time
reserved = mmap.mmap(-1, 3 << 30, flags=mmap.MAP_PRIVATE)
threads = [threading.Thread(target=time.sleep, args=[0.5]) for _ in range(300)]
for thread in threads: thread.start()
print("fine")`;
    expect(await run("python3 -", [], { stdin: code })).toMatchObject({ exitCode: 0, stdout: "fine\n", notes: [] });
  });

  test("a background process that passes the memory limit is ended alone, and named with the next result", async () => {
    const { run } = await startSandboxes("bubblewrap", {}, { config: () => ({ memory_mb: 100 }) });
    const seconds = uniqueSeconds();
    await run(`sleep ${seconds} &`);
    await run(`(until [ -e go ]; do sleep 0.02; done; exec ${hold(150)}) & echo $! > pid`);
    expect(await run("touch go; while kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done; sleep 0.2")).toMatchObject({
      exitCode: 0,
      notes: [expect.stringMatching(/background process python3.*sandbox.memory_mb/)],
    });
    expect(await sleepers(seconds)).toHaveLength(1);
  });

  test("when all sandboxes together use too much memory, the largest gives way", async () => {
    const { run, open } = await startSandboxes("bubblewrap", {}, { config: () => ({ total_memory_mb: 200 }) });
    const small = open();
    await small.run(`${hold(70)} & until grep -q 'RssAnon:.*[0-9]\\{5\\}' /proc/$!/status; do sleep 0.05; done`);
    expect((await run(hold(160))).notes.join()).toContain("sandbox.total_memory_mb");
    expect(await small.run("pgrep -c python3")).toMatchObject({ stdout: "1\n", notes: [] });
  });

  test.for(["/workspace", "/tmp", "/dev/shm", "~"])(
    "the disk quota counts %s, and loses no earlier file",
    async (folder) => {
      const { run, sandbox } = await startSandboxes("bubblewrap", {}, { config: () => ({ disk_mb: 5 }) });
      await run("echo kept > kept");
      const filled = await run(`head -c 30000000 /dev/urandom > ${folder}/big; sleep 100`);
      expect(filled).toMatchObject({ exitCode: 137, notes: [expect.stringContaining("sandbox.disk_mb")] });
      expect(await run(`ls ${folder}/big 2>/dev/null; cat kept`)).toMatchObject({ stdout: "kept\n", notes: [] });
      await expect(sandbox.upload("big", Buffer.alloc(6 << 20))).rejects.toThrow("sandbox.disk_mb");
    },
  );

  test("commands past the server's limit wait, and past the queue's are refused", async () => {
    const { run, open } = await startSandboxes(
      "bubblewrap",
      {},
      { config: () => ({ max_commands: 1, max_waiting_commands: 1 }) },
    );
    const controller = new AbortController();
    const first = run("sleep 100", [], { signal: controller.signal });
    const second = open().run("echo waited");
    await expect(open().run("true")).rejects.toMatchObject({ status: 429, retryAfterSeconds: 1 });
    controller.abort();
    expect([(await first).exitCode, (await second).stdout]).toEqual([130, "waited\n"]);
  });

  test("one user's many commands leave room for another user and another tenant", async () => {
    const { open } = await startSandboxes("bubblewrap", {}, { config: () => ({ max_commands: 8 }) });
    const as = (tenant: string, user: string) => open({ id: crypto.randomUUID(), tenant, user });
    const [controller, seconds] = [new AbortController(), uniqueSeconds()];
    setMaxListeners(20, controller.signal);
    const flood = Array.from({ length: 20 }, () =>
      as("a", "busy").run(`sleep ${seconds}`, [], { signal: controller.signal }),
    );
    await expect.poll(() => sleepers(seconds), patiently).toHaveLength(4);
    expect((await as("a", "other").run("echo 1")).stdout).toBe("1\n");
    expect((await as("b", "busy").run("echo 2")).stdout).toBe("2\n");
    controller.abort();
    await Promise.all(flood);
  });

  test("a link is followed inside the workspace and never out of it", async () => {
    const outside = tempFolder({ "private.txt": "private" });
    const { run, sandbox } = await startSandboxes("bubblewrap");
    await run(
      `mkdir d; echo ours > d/f; ln -s /workspace/d in; ln -s ${outside} out; ln -s ../../../.. up; ln -s loop loop; mkfifo pipe`,
    );
    expect(await text((await sandbox.download("in/f")).content)).toBe("ours\n");
    for (const path of ["out/private.txt", "up/skillhost.db", "loop", "d"]) {
      await expect(sandbox.download(path), path).rejects.toMatchObject({ status: 400 });
    }
    await expect(sandbox.download("pipe")).rejects.toMatchObject({ status: 404 });
    await expect(sandbox.upload("out/new.txt", Buffer.from("x"))).rejects.toMatchObject({ status: 400 });
    expect(await sandbox.list()).toEqual([{ path: "d/f", size: 5 }]);
    await sandbox.files.delete!("/workspace/out");
    expect(readdirSync(outside)).toEqual(["private.txt"]);
  });

  test("a script finds a sibling by its folder's name, and its own folder through the home", async () => {
    const files = {
      ...skill(
        "a",
        { "run.sh": 'cat "${0%/*}/../shared/word" ~/.claude/skills/a/word', word: "own" },
        "Uses ../shared.",
      ),
      ...skill("shared", { "SKILL.md": skillMd("renamed"), word: "sibling " }),
    };
    const { run } = await startSandboxes("bubblewrap", files);
    expect((await run("sh /skills/a/run.sh")).stdout).toBe("sibling own");
  });

  test("a thread is removed even if its commands took permissions away", async () => {
    const { run, sandboxes, thread, dataDir } = await startSandboxes("bubblewrap");
    await run("mkdir -p a/b; touch a/b/c $'\\xff'; chmod 0 a/b a /workspace");
    expect((await run("pwd")).stdout).toBe("/workspace\n");
    await sandboxes.remove(thread);
    expect(readdirSync(join(dataDir, "sandbox/copies"))).toEqual([]);
  });

  test("a Python that lives in the project shows nothing else of the project", async () => {
    const project = tempFolder({ ".env": "KEY=1" });
    execFileSync("python3", ["-m", "venv", "--without-pip", project]);
    execFileSync("chmod", ["-R", "a+rX", project]);
    const { run } = await startSandboxes("bubblewrap", {}, { env: { PATH: `${project}/bin:${machineEnv.PATH}` } });
    const { stdout } = await run(`python -c 'import sys; print(sys.prefix)'; cat ${project}/.env`);
    expect(stdout).toBe("/.venv\n");
  });

  test("the server's home stays hidden inside a path that the operator shows", async () => {
    const shown = tempFolder({ "tool.txt": "tool\n", "home/.env": "KEY=1" });
    execFileSync("chmod", ["-R", "a+rX", shown]);
    const { run } = await startSandboxes(
      "bubblewrap",
      {},
      { config: () => ({ read_only_paths: [shown] }), env: { HOME: `${shown}/home` } },
    );
    expect((await run(`cat ${shown}/tool.txt ${shown}/home/.env`)).stdout).toBe("tool\n");
  });

  test("unused caches are collected, and come back when needed", async () => {
    const { run, sandboxes, dataDir } = await startSandboxes("bubblewrap", { ...skill("old"), ...skill("used") });
    const cache = join(dataDir, "sandbox/cache");
    await run("ls /skills/old /skills/used");
    for (const name of readdirSync(cache)) utimesSync(join(cache, name), 0, 0);
    await run("ls /skills/used");
    await sandboxes.collect();
    expect(readdirSync(cache).filter((name) => name.startsWith("skill-"))).toHaveLength(1);
    expect((await run("ls /skills/old")).stdout).toBe("SKILL.md\n");
  });
});
