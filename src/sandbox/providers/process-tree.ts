import { readdirSync, readFileSync } from "node:fs";

/** Every process that a command starts inherits this variable with the command's id, by which it can be found. */
export const PROCESS_MARKER = "SKILLHOST_PROCESS";
const KILL_ROUNDS = 20;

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
function readProc(pid: number, file: string): string {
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
function isExiting(pid: number): boolean {
  const flags = readProc(pid, "stat").split(") ").at(-1)?.split(" ")[6];
  return flags === undefined || (Number(flags) & 4) !== 0;
}

/** Whether any of these processes lives, other than those whose command line has `own` in it. */
export function anyOtherLives(pids: number[], own: string): boolean {
  return pids.some((pid) => {
    const command = readProc(pid, "cmdline");
    // A process has no command line while it is exiting, but also while it is starting another program.
    return command === "" ? !isExiting(pid) : !command.includes(own);
  });
}

export function markerOf(pid: number): string | undefined {
  return new RegExp(`(?:^|\0)${PROCESS_MARKER}=([\\w-]+)`).exec(readProc(pid, "environ"))?.[1];
}

/** Ends one command's processes below `root`, with all below them. Some may have left its group, and some its variables. */
export function killCommand(root: number, group: number, marker: string | undefined): void {
  const isVictim = (status: Status): boolean => status.group === group || (!!marker && markerOf(status.pid) === marker);
  const killed = new Set<number>();
  for (let round = 0, before = -1; round < KILL_ROUNDS && killed.size > before; round++) {
    before = killed.size;
    const victims = treeOf(root).filter((status) => !killed.has(status.pid) && isVictim(status));
    const pids = new Set<number>();
    for (const victim of victims) if (!pids.has(victim.pid)) for (const { pid } of treeOf(victim.pid)) pids.add(pid);
    for (const pid of pids) {
      killed.add(pid);
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // It has ended by itself.
      }
    }
  }
}
