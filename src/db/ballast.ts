import { randomBytes } from "node:crypto";
import { constants, open, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { diskSpace } from "./disk-space.ts";

// Deleting a row and starting a server both need some room. So a file in the data folder holds a little, whatever else
// fills the disk, and is removed for as long as such work takes.

const BALLAST_BYTES = 8 * 2 ** 20;

const fileIn = (dataDir: string): string => join(dataDir, "ballast");

/** The ballast takes at most an eighth of a small disk. */
async function measure(dataDir: string): Promise<{ free: number; wanted: number }> {
  const { free, total } = await diskSpace(dataDir);
  return { free, wanted: Math.min(BALLAST_BYTES, Math.floor(total / 8)) };
}

export async function ballastBytes(dataDir: string): Promise<number> {
  return (await measure(dataDir)).wanted;
}

/** Gives whether the disk was so full that the ballast was needed. */
export async function releaseBallastIfFull(dataDir: string): Promise<boolean> {
  const { free, wanted } = await measure(dataDir);
  if (free >= wanted) return false;
  await rm(fileIn(dataDir), { force: true }).catch(() => {});
  return true;
}

/** Takes as much as fits. It does nothing where there is no data folder. */
export async function refillBallast(dataDir: string): Promise<void> {
  const { free, wanted } = await measure(dataDir);
  const { size } = await stat(fileIn(dataDir)).catch(() => ({ size: 0 }));
  const missing = Math.min(wanted - size, free);
  if (missing <= 0) return;
  const file = await open(fileIn(dataDir), constants.O_WRONLY | constants.O_CREAT).catch(() => undefined);
  // Zeros would take no room on a file system that compresses. With a position, two refills at once do no more than one.
  await file?.write(randomBytes(missing), 0, missing, size).catch(() => {});
  await file?.close();
}
