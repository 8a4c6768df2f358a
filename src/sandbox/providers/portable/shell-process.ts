// The child process that runs one command.
import { existsSync } from "node:fs";
import { DefenseInDepthBox, type SecureFetch } from "just-bash";
import { messageOf } from "../../../errors/skillhost-error.ts";
import { MB } from "../../provider.ts";
import { stopWhen } from "./internals.ts";
import type { FromChild, Launch, Outcome, ToChild } from "./run-in-child.ts";
import { createShell } from "./shell.ts";

const MAX_REFUSALS = 10;
const CHECK_MS = 50;
const STOP_MESSAGE = /bash: too many commands executed.*\n/g;

// While a command runs, just-bash hides parts of `process`.
const send: ((message: FromChild) => boolean) | undefined = process.send?.bind(process);
const rss = process.memoryUsage.rss.bind(undefined);
const controller = new AbortController();
const fetches: ((answer: Exclude<ToChild, { launch: Launch }>) => void)[] = [];

const askServer: SecureFetch = (url, { method, headers, body, followRedirects = true } = {}) =>
  DefenseInDepthBox.runTrustedAsync(
    () =>
      new Promise((resolve, reject) => {
        const id = fetches.push(({ response, error }) => (response ? resolve(response) : reject(new Error(error)))) - 1;
        send?.({
          id,
          fetch: { url, method, body, followRedirects, headers: Object.fromEntries(new Headers(headers)) },
        });
      }),
  );

async function run(launch: Launch, stopFile: string): Promise<Outcome> {
  const { job, config } = launch;
  const refusedWrites = new Set<string>();
  const bash = createShell(launch, controller.signal, askServer, refusedWrites);
  for (const folder of job.folders) await bash.fs.mkdir(folder, { recursive: true }).catch(() => {});
  const maxMemory = rss() + config.memory_mb * MB;
  let checkedMs = 0;
  function shouldStop(): boolean {
    if (Date.now() - checkedMs < CHECK_MS / 2) return controller.signal.aborted;
    checkedMs = Date.now();
    if (existsSync(stopFile)) controller.abort(null);
    if (rss() > maxMemory) controller.abort("memory");
    return controller.signal.aborted;
  }
  // A loop in the shell lets no timer run, and one in Python runs no command.
  stopWhen(bash, shouldStop);
  setInterval(shouldStop, CHECK_MS);
  const result = await bash
    .exec(job.command, { stdin: job.stdin, rawScript: true })
    .catch((error: unknown) => ({ exitCode: 1, stdout: "", stderr: `bash: ${messageOf(error)}\n` }));
  if (/output size (limit )?exceeded/.test(result.stderr)) controller.abort("output");
  const hasFailed = result.exitCode !== 0 || result.stderr !== "";
  const causes = [...refusedWrites].filter((cause) => hasFailed && !result.stderr.includes(cause)).slice(-MAX_REFUSALS);
  return {
    exitCode: result.exitCode,
    stdout: Buffer.from(result.stdout),
    stderr: Buffer.from(result.stderr.replace(STOP_MESSAGE, "") + causes.map((cause) => `${cause}\n`).join("")),
    limit: controller.signal.reason ?? undefined,
  };
}

process.on("message", (message: ToChild) => {
  if ("launch" in message) void run(message.launch, message.stopFile).then((outcome) => send?.({ outcome }));
  else fetches[message.id]?.(message);
});
process.on("disconnect", process.kill.bind(process, process.pid, "SIGKILL"));
