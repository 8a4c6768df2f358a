import { createHash, hash } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { chunks } from "../../db/chunks.ts";
import type { Database } from "../../db/database.ts";
import { sortableId } from "../../db/sortable-id.ts";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { byText } from "../../text/order.ts";
import { type Bytes, MB } from "../provider.ts";

const CHUNK_BYTES = MB;

/** Content on its way into the store. A small one is still in memory, and a large one is stored under `id`. */
export interface Staged {
  id: string;
  sha256: string;
  size: number;
  bytes?: Buffer;
}

/** No file is ever whole in memory. A blob with no digest is not in use, and is dropped if its writer dies. */
export async function stage(db: Database, content: Bytes): Promise<Staged> {
  const id = sortableId(8);
  const sha256 = createHash("sha256");
  let pending: Buffer[] = [];
  let size = 0;
  let seq = 0;
  async function store(bytes: Buffer): Promise<void> {
    if (seq === 0) await db.insertInto("workspace_blobs").values({ id, created_at: Date.now() }).execute();
    sha256.update(bytes);
    await db.insertInto("workspace_blob_chunks").values({ blob_id: id, seq: seq++, bytes }).execute();
    await setImmediate();
  }
  try {
    for await (const piece of content) {
      pending.push(piece);
      size += piece.length;
      if (size <= (seq + 1) * CHUNK_BYTES) continue;
      let rest = Buffer.concat(pending);
      for (; rest.length > CHUNK_BYTES; rest = rest.subarray(CHUNK_BYTES)) await store(rest.subarray(0, CHUNK_BYTES));
      pending = [rest];
    }
    const bytes = Buffer.concat(pending);
    if (seq === 0) return { id, sha256: hash("sha256", bytes), size, bytes };
    await store(bytes);
    return { id, sha256: sha256.digest("hex"), size };
  } catch (error) {
    if (seq > 0) await dropBlobs(db, [id]).catch(() => {});
    throw error;
  }
}

/**
 * Gives the id of the blob for each SHA-256, which is an earlier one where the family of threads has that content.
 * The rows stay locked until the transaction ends, so that nobody drops them before entries refer to them.
 */
export async function claimBlobs(tx: Database, family: string, staged: Staged[]): Promise<Map<string, string>> {
  const distinct = [...new Map(staged.map((one) => [one.sha256, one])).values()];
  if (distinct.length === 0) return new Map();
  const large = distinct.flatMap(({ id, bytes }) => (bytes ? [] : id));
  if (large.length > 0) await tx.deleteFrom("workspace_blobs").where("id", "in", large).execute();
  const rows = distinct
    .sort((a, b) => byText(a.sha256, b.sha256))
    .map(({ id, sha256 }) => ({ id, digest: `${family}:${sha256}`, created_at: Date.now() }));
  const claimed = await tx
    .insertInto("workspace_blobs")
    .values(rows)
    .onConflict((conflict) => conflict.column("digest").doUpdateSet({ created_at: Date.now() }))
    .returning(["id", "digest"])
    .execute();
  const ids = new Map(claimed.map(({ id, digest }) => [String(digest).slice(family.length + 1), id]));
  const fresh = distinct.flatMap(({ id, sha256, bytes }) =>
    bytes && ids.get(sha256) === id ? { blob_id: id, seq: 0, bytes } : [],
  );
  if (fresh.length > 0) await tx.insertInto("workspace_blob_chunks").values(fresh).execute();
  const spare = distinct.filter(({ id, sha256, bytes }) => !bytes && ids.get(sha256) !== id);
  for (const { id } of spare) await tx.insertInto("workspace_blobs").values({ id, created_at: 0 }).execute();
  return ids;
}

/** Takes those of the blobs that no entry refers to out of use. Pass the result to `dropBlobs` after the transaction. */
export async function releaseBlobs(tx: Database, ids: string[]): Promise<string[]> {
  const released: string[] = [];
  for (const some of chunks([...new Set(ids)].sort())) {
    const blobs = tx.updateTable("workspace_blobs").where("id", "in", some);
    // The first write waits for whoever is claiming one of them, so that the second sees their entries.
    await blobs.set({ created_at: 0 }).execute();
    const users = tx.selectFrom("workspace_entries").select("blob_id").where("blob_id", "in", some);
    const unused = await blobs.set({ digest: null }).where("id", "not in", users).returning("id").execute();
    released.push(...unused.map(({ id }) => id));
  }
  return released;
}

export async function dropBlobs(db: Database, ids: string[]): Promise<void> {
  for (const some of chunks(ids)) {
    const slice = db.selectFrom("workspace_blob_chunks").select(["blob_id", "seq"]).where("blob_id", "in", some);
    // In slices, since deleting a gigabyte at once would hold SQLite, and the server's thread with it.
    const drop = db
      .deleteFrom("workspace_blob_chunks")
      .where((eb) => eb(eb.refTuple("blob_id", "seq"), "in", slice.limit(64).$asTuple("blob_id", "seq")));
    while ((await drop.executeTakeFirstOrThrow()).numDeletedRows === 64n) await setImmediate();
    await db.deleteFrom("workspace_blobs").where("id", "in", some).execute();
  }
}

/** Drops what a server that died was writing or dropping. */
export async function collectBlobs(db: Database, before: number): Promise<void> {
  const unused = db.selectFrom("workspace_blobs").select("id").where("digest", "is", null);
  const found = await unused.where("created_at", "<", before).execute();
  await dropBlobs(
    db,
    found.map(({ id }) => id),
  );
}

export async function* readBlob(db: Database, id: string | null, size: number): AsyncGenerator<Buffer> {
  for (let seq = 0, read = 0; read < size; seq++) {
    const chunk = await db
      .selectFrom("workspace_blob_chunks")
      .select("bytes")
      .where("blob_id", "=", id)
      .where("seq", "=", seq)
      .executeTakeFirst();
    if (!chunk) throw new SkillhostError(409, "file_changed", "The file changed while it was being read. Try again.");
    read += chunk.bytes.length;
    yield chunk.bytes;
    if (read < size) await setImmediate();
  }
}
