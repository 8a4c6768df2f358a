import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { tempFolder } from "./folders.ts";

const UNSHARE = ["--user", "--map-root-user", "--mount"];

export const canMount = spawnSync("unshare", [...UNSHARE, "true"]).status === 0;

/** A real file system of this size, in a mount namespace of its own. A program sees it at `folder` when run after `enter`. */
export async function smallDisk(megabytes: number) {
  const folder = tempFolder();
  const script = `mount -t tmpfs -o size=${megabytes}m tmpfs "$0" && echo mounted && exec cat`;
  const holder = spawn("unshare", [...UNSHARE, "sh", "-c", script, folder], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void holder.stdin.end());
  await once(holder.stdout, "data");
  const fromOutside = `/proc/${holder.pid}/root${folder}`;
  const freeBytes = () => statfsSync(fromOutside).bavail * statfsSync(fromOutside).bsize;
  return {
    folder,
    fromOutside,
    enter: (cwd: string) => [
      "nsenter",
      `--target=${holder.pid}`,
      "--user",
      "--mount",
      "--preserve-credentials",
      `--wdns=${cwd}`,
    ],
    freeMb: () => freeBytes() / 2 ** 20,
    /** As another program would, until this much is left. */
    fill(leftMb = 0) {
      try {
        appendFileSync(join(fromOutside, "filler"), Buffer.alloc(freeBytes() - leftMb * 2 ** 20));
      } catch (error: any) {
        if (error.code !== "ENOSPC") throw error;
      }
    },
    empty: () => rmSync(join(fromOutside, "filler")),
  };
}
