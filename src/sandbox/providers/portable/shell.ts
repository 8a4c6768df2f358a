import { Bash, type Command, type SecureFetch } from "just-bash";
import { HOME, MB, WORKSPACE } from "../../provider.ts";
import { createFileSystem } from "./file-system.ts";
import { builtIn, changed } from "./internals.ts";
import { node, python } from "./interpreters.ts";
import type { Launch } from "./run-in-child.ts";
import { rewrite } from "./rewrite.ts";
import { runFile } from "./shebang.ts";

/** The commands that can take long. Each gives up on a signal, with its output so far. */
const SLOW = ["python3", "js-exec", "sleep", "sqlite3", "curl"];

/** `refusals` gets the writes that were refused, which the shell and Python report without the cause. */
export function createShell(launch: Launch, signal: AbortSignal, fetch: SecureFetch, refusals: Set<string>): Bash {
  const { job, config } = launch;
  const bash = new Bash({
    fs: createFileSystem(launch, refusals),
    cwd: WORKSPACE,
    env: { HOME, USER: "user", LANG: "C.UTF-8", PATH: ["/usr/bin", "/bin", ...job.path.after].join(":"), ...job.env },
    python: true,
    javascript: true,
    fetch,
    customCommands: [runFile],
    // The time limit stands in for these.
    executionLimits: {
      maxLoopIterations: Infinity,
      maxWorkUnits: Infinity,
      maxExecutionTimeMs: Infinity,
      maxPythonTimeoutMs: Infinity,
      maxJsTimeoutMs: Infinity,
      maxSqliteTimeoutMs: Infinity,
      maxOutputSize: Math.floor(config.max_output_mb * MB),
    },
  });
  bash.registerTransformPlugin(rewrite);
  const executeOf = (name: string): Command["execute"] => builtIn(bash, name).execute.bind(undefined);
  for (const name of SLOW) {
    const execute = executeOf(name);
    builtIn(bash, name).execute = (args, context) =>
      execute(args, changed(context, { signal })).catch((error: unknown) => {
        // One that is stopped while it loads throws, and the shell would drop all earlier output.
        if (!signal.aborted) throw error;
        return { exitCode: 130, stdout: "", stderr: "" };
      });
  }
  builtIn(bash, "python").execute = builtIn(bash, "python3").execute = python(executeOf("python3"));
  builtIn(bash, "node").execute = node(executeOf("js-exec"));
  return bash;
}
