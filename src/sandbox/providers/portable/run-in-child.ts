import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { SecureFetch } from "just-bash";
import { messageOf, SkillhostError } from "../../../errors/skillhost-error.ts";
import type { Gateway } from "../../egress/egress.ts";
import { sandboxEnded } from "../../errors.ts";
import type { Exit, Mount, Process } from "../../provider.ts";
import type { SandboxSettings } from "../../settings.ts";
import { type Fetch, grantedFetch } from "./granted-fetch.ts";

/** The shell stops only between two steps. One that takes longer than this to get there is killed. */
const GRACE_MS = 3000;

export interface Launch {
  job: Pick<Process, "command" | "stdin" | "env" | "path" | "aliases" | "folders"> & { mounts: Mount[] };
  /** From a path in the sandbox to one on the host. */
  writable: Record<string, string>;
  config: Pick<SandboxSettings, "memory_mb" | "max_file_mb" | "max_output_mb">;
}

export type Outcome = Exit & { stdout: Buffer; stderr: Buffer };
export type FromChild = { outcome: Outcome } | { id: number; fetch: Fetch };
export type ToChild =
  | { launch: Launch; stopFile: string }
  | { id: number; response?: Awaited<ReturnType<SecureFetch>>; error?: string };

/** A process for each command: it has none of the server's environment, and its memory and time can be taken back. */
export async function runInChild(
  { job, writable, config: { memory_mb, max_file_mb, max_output_mb } }: Launch,
  process: Process,
  gateway: Gateway,
  notify: (note: string) => void,
): Promise<Exit> {
  const { signal } = process;
  const child = fork(new URL("../../../../dist/sandbox/providers/portable/shell-process.js", import.meta.url), {
    env: {},
    execArgv: [`--max-old-space-size=${memory_mb}`],
    serialization: "advanced",
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  const send = (message: ToChild): void => void child.send(message, () => {});
  // A loop in the shell lets no message in, so the child looks for this file between its steps.
  const stopFile = join(tmpdir(), `skillhost-${randomUUID()}`);
  let outcome: Outcome | undefined;
  let timer: NodeJS.Timeout | undefined;
  function stop(): void {
    timer = setTimeout(() => child.kill("SIGKILL"), GRACE_MS);
    writeFile(stopFile, "").catch(() => {});
  }
  child.on("message", (message: FromChild) => {
    if ("outcome" in message) return void ((outcome = message.outcome), child.kill("SIGKILL"));
    grantedFetch(gateway, message.fetch, signal).then(
      (response) => send({ id: message.id, response }),
      (error: unknown) => {
        if (error instanceof SkillhostError) notify(error.message);
        send({ id: message.id, error: messageOf(error) });
      },
    );
  });
  send({ launch: { job, writable, config: { memory_mb, max_file_mb, max_output_mb } }, stopFile });
  signal.addEventListener("abort", stop);
  try {
    const [errors] = await Promise.all([child.stderr ? text(child.stderr) : "", once(child, "close")]);
    if (errors.includes("out of memory")) return { exitCode: 137, limit: "memory" };
    if (!outcome && !signal.aborted) throw sandboxEnded(errors);
    for (const stream of ["stdout", "stderr"] as const) if (outcome) process.onOutput(stream, outcome[stream]);
    return { exitCode: outcome?.exitCode ?? 137, limit: outcome?.limit };
  } finally {
    signal.removeEventListener("abort", stop);
    clearTimeout(timer);
    await rm(stopFile, { force: true });
  }
}
