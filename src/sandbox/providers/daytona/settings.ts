import { z } from "zod";

const count = z.int().positive();

export const daytonaSettings = z
  .strictObject({
    snapshot: z.string().optional().describe("A Daytona snapshot to start from. Default: Daytona's own."),
    image: z.string().optional().describe("A container image to start from, instead of a snapshot."),
    cpu: count.optional().describe("Cores for each sandbox. Needs `image`."),
    memory_gb: count.optional().describe("Memory for each sandbox. Needs `image`."),
    disk_gb: count.optional().describe("Disk for each sandbox. Needs `image`."),
    region: z.string().optional().describe("Such as `us` or `eu`. Default: DAYTONA_TARGET, else the organization's."),
    max_sandboxes: count.default(64).describe("How many threads' sandboxes this server keeps running at once."),
    start_timeout_seconds: count.default(300).describe("How long a sandbox may take to build and start."),
    stop_after_minutes: count.default(5).describe("An idle sandbox is stopped after this."),
    delete_after_minutes: count.default(60).describe("A stopped sandbox is deleted after this. Its workspace is kept."),
    max_workspace_mb: count.default(1024).describe("How much of one thread's workspace is kept in the database."),
  })
  .refine((it) => !(it.image && it.snapshot), "Set `image` or `snapshot`, not both.")
  .refine(
    (it) => it.image || !(it.cpu || it.memory_gb || it.disk_gb),
    "`cpu`, `memory_gb` and `disk_gb` need `image`: a snapshot has its own size.",
  )
  .prefault({});
