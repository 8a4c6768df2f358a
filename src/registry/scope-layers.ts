import { LRUCache } from "lru-cache";
import type { Database } from "../db/database.ts";
import { type Layer, type LiveEntry, patch } from "./layer.ts";
import type { Scope } from "./scope.ts";

/** One scope at one revision. */
interface ScopeLayer extends Layer {
  revision: number;
  canaries: readonly LiveEntry[];
  memory: string;
}

const empty: ScopeLayer = { key: "", revision: 0, entries: [], canaries: [], memory: "" };

/** Keeps the newest layer of each busy scope, and reaches any other revision by reading only what differs from it. */
export function createScopeLayers(db: Database): (scope: Scope, revision: number) => Promise<ScopeLayer> {
  const newest = new LRUCache<Scope, { revision: number; layer: Promise<ScopeLayer> }>({ max: 5000 });
  return (scope, revision) => {
    const known = newest.get(scope);
    if (known?.revision === revision) return known.layer;
    const layer = Promise.resolve(known?.layer ?? empty).then((from) => move(db, scope, from, revision));
    if (!known || known.revision < revision) {
      newest.set(scope, { revision, layer });
      layer.catch(() => newest.delete(scope));
    }
    return layer;
  };
}

async function move(db: Database, scope: Scope, from: ScopeLayer, revision: number): Promise<ScopeLayer> {
  const [low, high] = [Math.min(from.revision, revision), Math.max(from.revision, revision)];
  const rows = db.selectFrom("catalog_entries").select(["name", "entry"]).where("scope", "=", scope);
  const onlyAtHigh = await rows
    .where("since", ">", low)
    .where("since", "<=", high)
    .where((eb) => eb.or([eb("until", "is", null), eb("until", ">", high)]))
    .execute();
  const onlyAtLow = await rows
    .where("until", ">", low)
    .where("until", "<=", high)
    // The sum keeps SQLite off the index on `since`, where this range is the whole catalog.
    .where((eb) => eb(eb("since", "+", 0), "<=", low))
    .execute();
  const [gone, come] = revision === high ? [onlyAtLow, onlyAtHigh] : [onlyAtHigh, onlyAtLow];
  const changes = new Map<string, LiveEntry | undefined>(gone.map(({ name }) => [name, undefined]));
  for (const { name, entry } of come) changes.set(name, JSON.parse(entry));
  return {
    key: `${scope}@${revision}`,
    revision,
    entries: patch(from.entries, changes),
    canaries: [
      ...from.canaries.filter(({ name }) => !changes.has(name)),
      ...[...changes.values()].flatMap((entry) => (entry?.canary ? [entry] : [])),
    ],
    memory: await memoryAt(db, scope, revision),
  };
}

/** What the keys of the same scopes have in common at all their revisions. A scope is a JSON array. */
export function withoutRevisions(key: string): string {
  return key.replace(/\]@\d+/g, "]");
}

export async function memoryAt(db: Database, scope: Scope, revision: number): Promise<string> {
  const row = await db
    .selectFrom("catalog_memories")
    .select("text")
    .where("scope", "=", scope)
    .where("since", "<=", revision)
    .orderBy("since", "desc")
    .limit(1)
    .executeTakeFirst();
  return row?.text ?? "";
}
