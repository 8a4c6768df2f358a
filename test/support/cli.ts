import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { tempFolder } from "./folders.ts";

export const mainFile = fileURLToPath(new URL("../../dist/main.js", import.meta.url));

/** What a child process needs of this machine, and none of the developer's keys or settings. */
export const machineEnv = {
  PATH: process.env.PATH,
  HOME: process.env.HOME,
  TMPDIR: process.env.TMPDIR,
  // `auto` must never find the developer's own Docker engine.
  DOCKER_HOST: `unix://${fileURLToPath(new URL("no-engine.sock", import.meta.url))}`,
};

/** Runs the built `skillhost` command to its end. `wrapper` is a command that starts it. */
export function skillhost(args: string[], { cwd = tempFolder(), env = {}, input = "", wrapper = [] as string[] } = {}) {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const options = { cwd, env: { ...machineEnv, ...env }, maxBuffer: 1 << 28 };
    const [program, ...words] = [...wrapper, process.execPath, mainFile, ...args];
    const child = execFile(program!, words, options, (_error, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    child.stdin?.end(input);
  });
}
