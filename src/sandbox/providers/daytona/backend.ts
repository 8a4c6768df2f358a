import { DaytonaConnectionError, DaytonaError, type Sandbox } from "@daytona/sdk";
import { DaytonaSandbox, DaytonaSandboxError } from "@langchain/daytona";
import { within } from "../../../waiting/within.ts";
import type { Backend } from "../remote/jobs.ts";
import { explain, statusOf, withRetries } from "./retry.ts";

/** No request lasts longer than a poll, and @langchain/daytona would wait a day on a connection that has gone silent. */
const ANSWER_MS = 120_000;

/**
 * @langchain/daytona over a running sandbox, with retries. When Daytona says that the sandbox is not running,
 * `revive` starts it again or throws, and the request is repeated.
 */
export function connect(
  sandbox: Sandbox,
  auth: { apiKey: string; apiUrl?: string },
  revive: () => Promise<void>,
): Backend {
  let shell: DaytonaSandbox | undefined;
  let reviving: Promise<void> | undefined;

  function ask<T>(request: () => Promise<T>): Promise<T> {
    return withRetries(request)
      .catch(async (error: unknown) => {
        // Daytona answers 400 for a sandbox that is stopped, and its proxy 400, 401 or 404 for one that is gone.
        if (![400, 401, 404, 409, 410].includes(statusOf(error) ?? 0)) throw error;
        await (reviving ??= revive().finally(() => (reviving = undefined)));
        return withRetries(request);
      })
      .catch(explain);
  }

  async function execute(command: string): ReturnType<Backend["execute"]> {
    shell ??= await DaytonaSandbox.fromId(sandbox.id, { auth });
    const answer = await within(ANSWER_MS, shell.execute(command)).catch((error: unknown) => {
      // Its SDK remembers a failure to find the toolbox for ever.
      shell = undefined;
      throw error;
    });
    if (!answer) throw new DaytonaConnectionError("the sandbox did not answer");
    return answer;
  }

  return {
    execute: (command) => ask(() => execute(command).catch(unwrap)),
    // DaytonaSandbox's own upload takes two requests, and does not tell a throttle from a bad path.
    async uploadFiles(files) {
      const uploads = files.map(([destination, content]) => ({ destination, source: Buffer.from(content) }));
      await ask(() => sandbox.fs.uploadFiles(uploads));
      return files.map(([path]) => ({ path, error: null }));
    },
  };
}

/** @langchain/daytona wraps the errors of an SDK of its own, and may put the command, with its input, in the message. */
function unwrap(error: unknown): never {
  if (!DaytonaSandboxError.isInstance(error)) throw error;
  const { message = "no answer", statusCode, headers } = Object(error.cause);
  throw statusCode ? new DaytonaError(message, statusCode, headers) : new DaytonaConnectionError(message);
}
