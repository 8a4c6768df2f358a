import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import type { Outcome } from "../checks/outcome.ts";
import type { ThreadSandbox } from "../sandbox/thread-sandbox.ts";
import type { Progress } from "./progress.ts";

const READ_FILES = 20;
const READ_BYTES = 200_000;

/** What a run did, as the checks see it. The judge gets to read its small text files. */
export async function outcomeOf(progress: Progress, sandbox: ThreadSandbox): Promise<Outcome> {
  const files: Outcome["files"] = [];
  for (const file of await progress.remainingFiles(sandbox, Infinity)) {
    const isRead = files.length < READ_FILES && file.size <= READ_BYTES;
    const bytes = isRead ? await buffer((await sandbox.download(file.path)).content) : undefined;
    files.push(bytes && isUtf8(bytes) ? { ...file, content: bytes.toString() } : file);
  }
  return { prompt: progress.prompt, text: progress.text, files, toolCalls: [...progress.calls.values()] };
}
