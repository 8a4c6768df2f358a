import { posix } from "node:path";
import { type Command, defineCommand, latin1FromBytes } from "just-bash";
import { quote } from "../../../shell/quote.ts";

export const RUN_FILE = "run-file";

/** just-bash takes every executable file for a shell script. This runs one with the program that its first line names. */
export const runFile: Command = defineCommand(RUN_FILE, async ([file = "", ...args], context) => {
  const { fs, cwd, exec, stdin, exportedEnv } = context;
  const path = fs.resolvePath(cwd, file);
  const stat = await fs.stat(path).catch(() => undefined);
  const refuse = (exitCode: number, reason: string) => ({ stdout: "", stderr: `bash: ${file}: ${reason}\n`, exitCode });
  const run = (words: string[]) =>
    exec?.([...words, ...args].map(quote).join(" "), {
      cwd,
      env: exportedEnv,
      stdin: latin1FromBytes(stdin),
      stdinKind: "bytes",
    }) ?? refuse(126, "cannot be run");

  if (/^(\/usr)?\/bin$/.test(posix.dirname(path))) return run([posix.basename(path)]);
  if (!stat) return refuse(127, "No such file or directory");
  if (!stat.isFile || !(stat.mode & 0o111)) return refuse(126, "Permission denied");
  const line = /^#!(.*)/.exec(await fs.readFile(path))?.[1] ?? "bash";
  const [program = "", ...options] = line
    .trim()
    .replace(/^\S*\/env\s+(-S\s+)?/, "")
    .split(/\s+/);
  return run([posix.basename(program).replace(/^python3\.\d+$/, "python3"), ...options, file]);
});
