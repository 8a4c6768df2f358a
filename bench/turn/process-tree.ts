import { readdirSync, readFileSync } from "node:fs";

/** Linux counts a process's time in hundredths of a second. */
const TICK_MS = 10;

/** Of a process and its long-lived helpers. Sandboxes are left out for every contender, whether or not they have ended. */
export function cpuMs(pid: number): number {
  return sumOver(pid, (member) => {
    const [user, system] = read(`/proc/${member}/stat`).split(") ")[1]?.split(" ").slice(11, 13) ?? [];
    return (Number(user ?? 0) + Number(system ?? 0)) * TICK_MS;
  });
}

/** The most that each has held in memory at once, added up. */
export function peakMegabytes(pid: number): number {
  return sumOver(pid, (member) => Number(/VmHWM:\s+(\d+)/.exec(read(`/proc/${member}/status`))?.[1] ?? 0) / 1024);
}

function sumOver(root: number, measure: (pid: number) => number): number {
  const parents = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && read(`/proc/${name}/comm`) !== "bwrap\n")
    .map((name) => ({
      pid: Number(name),
      parent: Number(read(`/proc/${name}/stat`).split(") ").at(-1)?.split(" ")[1]),
    }));
  const sum = (pid: number): number =>
    parents.filter(({ parent }) => parent === pid).reduce((total, child) => total + sum(child.pid), measure(pid));
  return sum(root);
}

function read(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    // The process has just ended.
    return "";
  }
}
