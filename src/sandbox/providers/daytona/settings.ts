import { z } from "zod";

const count = z.int().positive();

const REPLACED: Record<string, string> = {
  snapshot: "skillhost builds a snapshot of its own. Name the image to build it on under sandbox.daytona.image",
  memory_gb: "Set sandbox.memory_mb",
  disk_gb: "Set sandbox.disk_mb",
  max_workspace_mb: "Set sandbox.disk_mb",
  stop_after_minutes: "Set sandbox.idle_minutes",
};

export const daytonaSettings = z
  .strictObject(
    {
      image: z
        .string()
        .regex(/^\S+$/, "Expected the name of a container image")
        .default("node:22-bookworm-slim")
        .describe("The Debian or Ubuntu image on which the sandboxes' snapshot is built."),
      cpu: count.default(1).describe("Cores for each sandbox."),
      region: z.string().optional().describe("Such as `us` or `eu`. Default: DAYTONA_TARGET, else the organization's."),
      max_sandboxes: count.default(64).describe("How many threads' sandboxes this deployment keeps running at once."),
      start_timeout_seconds: count.default(300).describe("How long a sandbox may take to start."),
      delete_after_minutes: count
        .default(60)
        .describe("A stopped sandbox is deleted after this. Its workspace is kept."),
    },
    {
      error(issue) {
        const keys = issue.code === "unrecognized_keys" ? issue.keys.filter((key) => Object.hasOwn(REPLACED, key)) : [];
        return keys.map((key) => `${key} no longer exists. ${REPLACED[key]}.`).join(" ") || undefined;
      },
    },
  )
  .prefault({});
