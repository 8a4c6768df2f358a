import { spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { mainFile } from "./cli.ts";
import { client } from "./client.ts";

/** `skillhost serve` as a process of its own, for tests that signal or kill it. */
export async function spawnServer(
  {
    cwd,
    env,
    main = mainFile,
    wrapper = [],
  }: { cwd: string; env: NodeJS.ProcessEnv; main?: string; wrapper?: string[] },
  args: string[] = [],
) {
  const [program, ...words] = [...wrapper, process.execPath, main, "serve", ...args];
  const child = spawn(program!, words, { cwd, env });
  const exited = once(child, "exit").then(([code]) => code as number | null);
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const output = { stdout: "", stderr: "" };
  child.stderr.on("data", (chunk) => (output.stderr += chunk));
  const url = await new Promise<string>((resolve, reject) => {
    child.stdout.on("data", (chunk) => {
      const [found] = /http:\/\/\S+/.exec((output.stdout += chunk)) ?? [];
      if (found) resolve(found);
    });
    child.once("close", () => reject(new Error(`The server did not start: ${output.stderr}`)));
  });
  return { ...client(url), child, exited, output };
}
