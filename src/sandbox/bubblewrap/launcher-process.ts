// A small process that starts every command, since forking the large server costs several times as much.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, writeFileSync } from "node:fs";
import { constants, getPriority, setPriority } from "node:os";
import type { Readable } from "node:stream";
import type { Outcome } from "../provider.ts";
import type { Launch, Reply, Request } from "./launcher.ts";
import { inputFile, pipeSupply } from "./standard-streams.ts";
import { limitPassed } from "./usage.ts";

const WATCH_MS = 100;
/** Commands inherit it, so that busy ones do not hold back the server's streams. */
const NICENESS = Math.min(19, getPriority() + 10);

type Stop = (why: NonNullable<Outcome["stopped"]>) => void;

const running = new Map<number, Stop>();
const takePipe = pipeSupply();
ifAllowed(() => setPriority(NICENESS));

/** A priority is not worth a failed command. */
function ifAllowed(lower: () => void): void {
  try {
    lower();
  } catch {}
}

async function run(id: number, launch: Launch): Promise<Outcome> {
  const [out, err] = [takePipe(), takePipe()];
  const stdio = [inputFile(launch.stdin), out.writer, err.writer];
  // A session of its own: no terminal to type into, and a group to end even while bwrap is still setting up.
  const child = spawn(launch.program, launch.args, { env: launch.env, stdio, detached: true });
  stdio.forEach((fd) => closeSync(fd));
  // Outside a CPU cgroup, Linux shares time among sessions first. Only root may do this over ten times a second.
  ifAllowed(() => writeFileSync(`/proc/${child.pid}/autogroup`, String(NICENESS)));

  let stopped: Outcome["stopped"];
  const stop: Stop = (why) => {
    stopped ??= why;
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
  };
  let room = launch.outputBytes;
  async function collect(reader: Readable): Promise<Buffer> {
    const chunks: Buffer[] = [];
    reader.on("data", (chunk: Buffer) => {
      if (room > 0) chunks.push(chunk.subarray(0, room));
      room -= chunk.length;
      if (room < 0) stop("output");
    });
    await once(reader, "close");
    return Buffer.concat(chunks);
  }

  running.set(id, stop);
  const timer = setTimeout(stop, launch.timeoutMs, "time");
  const watch = setInterval(() => {
    const limit = child.pid && limitPassed(child.pid, launch);
    if (limit) stop(limit);
  }, WATCH_MS);
  try {
    const [stdout, stderr] = await Promise.all([collect(out.reader), collect(err.reader), once(child, "exit")]);
    const exitCode = child.exitCode ?? 128 + constants.signals[child.signalCode ?? "SIGKILL"];
    return { exitCode, stdout, stderr, ...(stopped && { stopped }) };
  } finally {
    clearTimeout(timer);
    clearInterval(watch);
    running.delete(id);
  }
}

function reply(message: Reply): void {
  if (process.connected) process.send?.(message);
}

process.on("message", ({ id, launch }: Request) => {
  if (!launch) return running.get(id)?.("cancel");
  run(id, launch).then(
    (outcome) => reply({ id, outcome }),
    (error: unknown) => reply({ id, error }),
  );
});

process.on("disconnect", () => {
  for (const stop of running.values()) stop("cancel");
});

// A service manager signals every process of the server, which may still want its commands to finish.
process.on("SIGTERM", () => {});
