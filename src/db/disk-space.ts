import { statfsSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, SkillhostError } from "../errors/skillhost-error.ts";

/** What is left for the database alone: this much, or an eighth of a small disk. */
const RESERVE_BYTES = 256 * 2 ** 20;

/** In bytes, of the disk that holds `folder` or will hold it. A disk that reports no size counts as endless. */
export async function diskSpace(folder: string): Promise<{ free: number; total: number }> {
  try {
    const { bavail, blocks, bsize } = statfsSync(folder);
    if (blocks > 0) return { free: bavail * bsize, total: blocks * bsize };
  } catch (error) {
    if (codeOf(error) === "ENOENT" && dirname(folder) !== folder) return diskSpace(dirname(folder));
  }
  return { free: Infinity, total: Infinity };
}

/** Whether `bytes` more can be written in the data folder without using the room that is kept for the database. */
export async function hasRoom(dataDir: string, bytes = 0): Promise<boolean> {
  const { free, total } = await diskSpace(dataDir);
  return free - bytes >= reserveOf(total);
}

/** A deleted skill's files stay for a day. So skills stop at twice the reserve, and are never what stops the sandboxes. */
export async function hasRoomForSkill(dataDir: string, bytes: number): Promise<boolean> {
  const { free, total } = await diskSpace(dataDir);
  return free - bytes >= 2 * reserveOf(total);
}

export function reserveOf(total: number): number {
  return Math.min(RESERVE_BYTES, total / 8);
}

/** The error for a write that `hasRoom` refuses. */
export function noRoom(): SkillhostError {
  const message =
    "The server's disk is nearly full, so it stores no more files. Delete threads that you no longer need, or ask the operator to free some space.";
  return new SkillhostError(503, "disk_full", message, { retryAfterSeconds: 5 });
}
