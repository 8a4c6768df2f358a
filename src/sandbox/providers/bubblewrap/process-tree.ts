import { readdirSync, readFileSync } from "node:fs";

/** What Linux says of one process. */
export interface Status {
  pid: number;
  name: string;
  threads: number;
  /** Memory that it has written to, some of which it may share with others. */
  bytes: number;
  /** Its process group, as the sandbox numbers it. */
  group: number;
}

/** "" for a process that has ended. */
export function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "latin1");
  } catch {
    return "";
  }
}

/** Each thread has children of its own. */
export function childrenOf(pid: number, threads = 1): number[] {
  let tasks = [String(pid)];
  try {
    if (threads > 1) tasks = readdirSync(`/proc/${pid}/task`);
  } catch {
    return [];
  }
  return tasks.flatMap((task) => readProc(pid, `task/${task}/children`).split(" ").filter(Boolean).map(Number));
}

/** A process and all below it, parents first. */
export function treeOf(root: number): Status[] {
  const tree = [statusOf(root)];
  // An array's iterator also visits what is pushed on the way.
  for (const { pid, threads } of tree) for (const child of childrenOf(pid, threads)) tree.push(statusOf(child));
  return tree;
}

function statusOf(pid: number): Status {
  const status = readProc(pid, "status");
  const field = (name: string): string => new RegExp(`^${name}:\\s+(.*)`, "m").exec(status)?.[1] ?? "0";
  return {
    pid,
    name: field("Name"),
    threads: Number(field("Threads")),
    bytes: (parseInt(field("RssAnon")) + parseInt(field("RssShmem"))) * 1024,
    group: Number(field("NSpgid").split("\t").at(-1)),
  };
}

/** With each page that processes share, as after a fork, divided among them. It costs far more to ask. */
export function proportionalBytes({ pid, bytes }: Status): number {
  const shares = Array.from(readProc(pid, "smaps_rollup").matchAll(/^Pss_(?:Anon|Shmem):\s+(\d+)/gm), ([, kb]) =>
    Number(kb),
  );
  return shares.length > 0 ? shares.reduce((sum, kb) => sum + kb * 1024, 0) : bytes;
}

/** Whether it has ended, or has begun to. The ninth field has the kernel's flags, of which 4 is PF_EXITING. */
export function isExiting(pid: number): boolean {
  const flags = readProc(pid, "stat").split(") ").at(-1)?.split(" ")[6];
  return flags === undefined || (Number(flags) & 4) !== 0;
}
