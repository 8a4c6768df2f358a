import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { getConfig } from "@langchain/langgraph";
import { BaseSandbox, type ExecuteResponse, type FileUploadResponse } from "deepagents";
import { type Site, sandboxArguments } from "../../../src/sandbox/providers/bubblewrap/command-line.ts";
import { foldersIn, makeFolders, threadFolder } from "../../../src/sandbox/providers/thread-folders.ts";

export type Bubblewrap = Pick<Site, "isolation" | "system">;

/** A deepagents sandbox that starts bubblewrap for each command, with skillhost's own mounts, with folders for each thread. */
export class PeerSandbox extends BaseSandbox {
  readonly id = "bubblewrap";
  readonly #bubblewrap: Bubblewrap;
  readonly #skills: string | undefined;

  /** Without `skills`, a thread's /skills holds what was uploaded to it. */
  constructor(bubblewrap: Bubblewrap, skills?: string) {
    super();
    this.#bubblewrap = bubblewrap;
    this.#skills = skills;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const { isolation } = this.#bubblewrap;
    const parent = threadFolder(process.cwd(), threadId());
    await makeFolders(parent, isolation.owner);
    const readable = { "/skills": this.#skills ?? uploaded("/skills") };
    const args = sandboxArguments({ ...this.#bubblewrap, writable: foldersIn(parent), readable, links: {} });
    const shell = ["/bin/bash", "-c", `cd /workspace; ${command}`];
    const child = spawn(isolation.program, [...args, ...shell], { env: {}, stdio: ["ignore", "pipe", "pipe"] });
    const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    return { output: stdout + stderr, exitCode: child.exitCode, truncated: false };
  }

  uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    return Promise.all(
      files.map(async ([path, content]) => {
        await mkdir(dirname(uploaded(path)), { recursive: true });
        await writeFile(uploaded(path), content);
        return { path, error: null };
      }),
    );
  }

  downloadFiles(): never {
    throw new Error("The standard turn downloads nothing.");
  }
}

function threadId(): string {
  return getConfig().configurable?.thread_id;
}

function uploaded(path: string): string {
  return join(process.cwd(), "uploads", threadId(), path);
}
