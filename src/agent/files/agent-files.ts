import { hash } from "node:crypto";
import { posix } from "node:path";
import { sql } from "kysely";
import type { Owner } from "../../access/caller.ts";
import type { Database } from "../../db/database.ts";
import { prepared } from "../../db/prepared.ts";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import type { MemoryMount } from "../../sandbox/thread-sandbox.ts";
import type { MemorySettings } from "../settings.ts";

type Change = Parameters<MemoryMount["save"]>[0][number];

/** One folder of the agent's that lives in the database. Paths are relative to it. */
export interface AgentFiles extends MemoryMount {
  /** Absolute, with a slash at its end. */
  folder: string;
  get(path: string): Promise<Buffer | undefined>;
}

interface Place {
  owner: Owner;
  /** "" for a folder that all of the user's threads share. */
  threadId: string;
  folder: string;
  limits?: MemorySettings;
}

type Key = Record<"tenant" | "user_id" | "thread_id", string>;

const selectFile = prepared((db, key: Key & { path: string }) =>
  db
    .selectFrom("agent_files")
    .select("content")
    .where((eb) => eb.and(key)),
);

type Folder = Key & { folder: string };

const pathsIn = (db: Database, { folder, ...key }: Folder) =>
  db
    .selectFrom("agent_files")
    .select("path")
    .where((eb) => eb.and(key))
    .where(sql<string>`substr(path, 1, length(${folder}))`, "=", folder);

const selectFolder = prepared((db, place: Folder) => pathsIn(db, place).select("content"));

/** A request that names no user has memory only within its thread. */
export function memoryFiles(db: Database, owner: Owner, threadId: string, limits: MemorySettings): AgentFiles {
  return agentFiles(db, { owner, threadId: owner.user ? "" : threadId, folder: "/memories/", limits });
}

export function agentFiles(db: Database, { owner, threadId, folder, limits }: Place): AgentFiles {
  const key = { tenant: owner.tenant, user_id: owner.user, thread_id: threadId };

  async function get(path: string): Promise<Buffer | undefined> {
    return (await selectFile(db, { ...key, path: folder + path }))[0]?.content;
  }

  async function create(path: string, content: Buffer): Promise<boolean> {
    const { numInsertedOrUpdatedRows } = await db
      .insertInto("agent_files")
      .values({ ...key, path: folder + path, content, updated_at: Date.now() })
      .onConflict((conflict) => conflict.doNothing())
      .executeTakeFirstOrThrow();
    return numInsertedOrUpdatedRows === 1n;
  }

  /** Makes the change only if the file is still as the writer saw it. */
  async function swap({ path, before, after }: Change): Promise<boolean> {
    if (!before) return !after || create(path, after);
    const seen = { ...key, path: folder + path, content: before };
    if (!after) {
      // A file that someone else has changed meanwhile stays.
      await db
        .deleteFrom("agent_files")
        .where((eb) => eb.and(seen))
        .execute();
      return true;
    }
    const update = db.updateTable("agent_files").set({ content: after, updated_at: Date.now() });
    return (await update.where((eb) => eb.and(seen)).executeTakeFirstOrThrow()).numUpdatedRows === 1n;
  }

  async function saveOne(change: Change): Promise<void> {
    for (let { before } = change; !(await swap({ ...change, before }));) {
      before = await get(change.path);
      if (before && !change.after?.equals(before)) await create(conflictPath(change.path, before), before);
    }
  }

  async function checkLimits(changes: Change[], { max_file_kb, max_files }: MemorySettings): Promise<void> {
    const large = changes.find(({ after }) => after && after.length > max_file_kb * 1024);
    if (large) {
      const message = `${folder}${large.path} is over memory.max_file_kb (${max_file_kb}), so nothing was saved to ${folder}.`;
      throw new SkillhostError(413, "memory_too_large", message);
    }
    const added = changes.reduce((sum, { before, after }) => sum + (before ? 0 : 1) - (after ? 0 : 1), 0);
    if (added > 0 && (await pathsIn(db, { ...key, folder }).execute()).length + added > max_files) {
      const message = `${folder} would pass memory.max_files (${max_files}), so nothing was saved. Merge or delete some.`;
      throw new SkillhostError(413, "memory_too_large", message);
    }
  }

  return {
    folder,
    get,
    async files() {
      const found = await selectFolder(db, { ...key, folder });
      return new Map(found.map(({ path, content }) => [path.slice(folder.length), content]));
    },
    async save(changes) {
      if (limits) await checkLimits(changes, limits);
      for (const change of changes) await saveOne(change);
    },
  };
}

/** Where the side that loses a conflict is kept. */
function conflictPath(path: string, content: Buffer): string {
  const extension = posix.extname(path);
  const mark = hash("sha256", content).slice(0, 8);
  return `${path.slice(0, path.length - extension.length)}.conflict-${mark}${extension}`;
}
