import { execFileSync, spawn } from "node:child_process";
import dns from "node:dns/promises";
import { existsSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { getPriority } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { machineEnv, mainFile } from "../support/cli.ts";
import { skillMd, tempFolder } from "../support/folders.ts";
import { hasBubblewrap, listen, skill, sleepers, startSandboxes, uniqueSeconds } from "./harness.ts";

const patiently = { timeout: 30_000 };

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

  test("no process outlives its command, whether that ends, times out or is released", async () => {
    const { run, sandbox } = await startSandboxes("bubblewrap", {}, { config: () => ({ timeout_seconds: 1 }) });
    const seconds = uniqueSeconds();
    const daemon = `(trap '' TERM HUP; setsid sleep ${seconds} &)`;
    expect((await run(daemon)).exitCode).toBe(0);
    expect((await run(`${daemon}; sleep ${seconds}`)).exitCode).toBe(124);
    const running = run(`${daemon}; sleep ${seconds}`);
    await sandbox.release();
    expect((await running).exitCode).toBe(130);
    await expect.poll(() => sleepers(seconds), patiently).toEqual([]);
  });

  test("the model is told that a server does not outlast its command", async () => {
    const { run } = await startSandboxes("bubblewrap");
    const notes = async (command: string) => (await run(command)).notes.join();
    expect(await notes("sleep 100 > log 2>&1 &\necho started")).toContain("in one command");
    expect(await notes("echo > /dev/tcp/127.0.0.1/8000")).toContain("in one command");
    expect(await notes("true &&\ntrue &\nwait")).toBe("");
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
    expect(await notes("python3 -c 'bytearray(150 << 20)'")).toContain("sandbox.memory_mb");
    const hold = `python3 -c 'import time; held = b"x" * (45 << 20); time.sleep(30)'`;
    expect(await notes(`${hold} & ${hold} & ${hold}`)).toContain("sandbox.memory_mb");
    expect(
      await notes(`python3 -c 'import subprocess; [subprocess.Popen(["sleep", "30"]) for _ in range(40)]'`),
    ).toContain("sandbox.max_processes");
    expect(await notes("ulimit -f unlimited; head -c 2000000 /dev/zero > big")).toContain("sandbox.max_file_mb");
    expect(await sandbox.list()).toEqual([{ path: "big", size: 1024 * 1024 }]);
  });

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

  test("a link is followed inside the workspace and never out of it", async () => {
    const outside = tempFolder({ "private.txt": "private" });
    const { run, sandbox } = await startSandboxes("bubblewrap");
    await run(
      `mkdir d; echo ours > d/f; ln -s /workspace/d in; ln -s ${outside} out; ln -s ../../../.. up; ln -s loop loop; mkfifo pipe`,
    );
    expect(await text((await sandbox.download("in/f")).content)).toBe("ours\n");
    for (const path of ["out/private.txt", "up/skillhost.db", "loop", "pipe", "d"]) {
      await expect(sandbox.download(path), path).rejects.toMatchObject({ status: 400 });
    }
    await expect(sandbox.upload("out/new.txt", Buffer.from("x"))).rejects.toMatchObject({ status: 400 });
    expect(await sandbox.list()).toEqual([{ path: "d/f", size: 5 }]);
    await sandbox.files.delete!("/workspace/out");
    expect(readdirSync(outside)).toEqual(["private.txt"]);
  });

  test("any path is refused with a reason, or names a file in the workspace", async () => {
    const { sandbox } = await startSandboxes("bubblewrap");
    const part = fc.constantFrom("a", "原 b", ".", "..", "", "workspace", "tmp", "\\", "\0", "x".repeat(300));
    const property = fc.asyncProperty(fc.array(part, { maxLength: 5 }), async (parts) => {
      const path = parts.join("/");
      const file = await sandbox.upload(path, Buffer.from(path)).catch((error) => error);
      if (file instanceof Error) {
        expect(file).toMatchObject({ status: 400 });
        return;
      }
      expect(await sandbox.list()).toContainEqual(file);
      expect(await text((await sandbox.download(path)).content)).toBe(path);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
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

  test("a folder that a running command keeps swapping for a link leads nowhere else", async () => {
    const outside = tempFolder({ f: "private" });
    const { run, sandbox } = await startSandboxes("bubblewrap");
    await run(`mkdir d; printf ours > d/f; ln -s ${outside} link`);
    const swap = 'while True: os.rename("d", "x"); os.rename("x", "d"); os.rename("link", "x"); os.rename("x", "link")';
    void run(`python3 -c 'import os\n${swap}'`);
    const seen = new Set<string>();
    for (let tries = 0; tries < 2000 || !seen.has("ours"); tries++) {
      seen.add(
        await sandbox.download("x/f").then(
          ({ content }) => text(content),
          (error) => `${error.status}`,
        ),
      );
      await new Promise(setImmediate);
    }
    expect([...seen].filter((outcome) => !["ours", "400", "404"].includes(outcome))).toEqual([]);
  });

  test("a thread is removed even if its commands took permissions away", async () => {
    const { run, sandboxes, thread, dataDir } = await startSandboxes("bubblewrap");
    await run("mkdir -p a/b; touch a/b/c $'\\xff'; chmod 0 a/b a /workspace");
    expect((await run("pwd")).stdout).toBe("/workspace\n");
    await sandboxes.remove(thread);
    expect(readdirSync(join(dataDir, "sandbox/threads"))).toEqual([]);
  });

  test("a Python that lives in the project shows nothing else of the project", async () => {
    const project = tempFolder({ ".env": "KEY=1" });
    execFileSync("python3", ["-m", "venv", "--without-pip", project]);
    execFileSync("chmod", ["-R", "a+rX", project]);
    const { run } = await startSandboxes("bubblewrap", {}, { env: { PATH: `${project}/bin:${machineEnv.PATH}` } });
    const { stdout } = await run(`python -c 'import sys; print(sys.prefix)'; cat ${project}/.env`);
    expect(stdout).toBe(`${project}\n`);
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

  test("granted hosts are reachable from Python and Node while the skill is loaded, and no others", async () => {
    const [granted, other] = [await listen(), await listen()];
    const config = (source: string) => ({ grants: [{ skill: "web", source, hosts: [granted.host] }] });
    const { run } = await startSandboxes("bubblewrap", skill("web"), { config });
    const clients = [
      (url: string) => `python3 -c "import urllib.request as r; print(r.urlopen('${url}').read().decode())"`,
      (url: string) => `node -e "fetch('${url}').then((r) => r.text()).then(console.log)"`,
    ];
    for (const client of clients) {
      expect((await run(client(granted.url), ["web"])).stdout).toBe("reached\n");
      const refused = await run(client(other.url), ["web"]);
      expect(refused.exitCode).toBe(1);
      expect(refused.notes.join()).toContain("127.0.0.1");
    }
    await run(`cat /skills/web/SKILL.md; ${clients[0]!(granted.url)}`);
    await run(`echo > /dev/tcp/127.0.0.1/${other.port}`, ["web"]);
    expect([granted.requests.length, other.requests.length]).toEqual([2, 0]);
  });

  test("a grant of every host does not open the machine's loopback", async () => {
    const server = await listen();
    const config = (source: string) => ({ grants: [{ skill: "web", source, hosts: ["*"] }] });
    const { run } = await startSandboxes("bubblewrap", skill("web"), { config });
    const { stderr } = await run(
      `no_proxy= NO_PROXY= python3 -c "import urllib.request as r; r.urlopen('${server.url}')"`,
      ["web"],
    );
    expect(stderr).toContain("403");
    expect(server.requests).toEqual([]);
  });

  test("a host that is granted by name is reached through the server's proxy, if its address is allowed", async () => {
    const [proxy, site] = [await listen(), await listen()];
    const tunnels: string[] = [];
    proxy.server.on("connect", (request, client) => {
      tunnels.push(`${request.url} ${atob(request.headers["proxy-authorization"]!.slice(6))}`);
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      site.server.emit("connection", client);
    });
    // No name is looked up for real: one does not resolve on the server, and the other is private.
    const lookup = vi.spyOn(dns, "lookup");
    syncBuiltinESMExports();
    onTestFinished(() => {
      lookup.mockRestore();
      syncBuiltinESMExports();
    });
    lookup.mockRejectedValueOnce(new Error("ENOTFOUND"));
    lookup.mockResolvedValueOnce([{ address: "127.0.0.1", family: 4 }] as never);
    const config = (source: string) => ({ grants: [{ skill: "web", source, hosts: ["a.test", "b.test"] }] });
    const env = { HTTPS_PROXY: `http://me:p%40ss@${proxy.host}` };
    const { run } = await startSandboxes("bubblewrap", skill("web"), { config, env });
    const get = (host: string) =>
      run(`node -e "fetch('http://${host}').then((r) => r.text()).then(console.log)"`, ["web"]);
    expect((await get("a.test")).stdout).toBe("reached\n");
    expect((await get("b.test")).notes.join()).toContain("private");
    expect(tunnels).toEqual(["a.test:80 me:p@ss"]);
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
