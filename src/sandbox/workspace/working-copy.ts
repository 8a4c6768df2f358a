import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import { hasRoom, noRoom } from "../../db/disk-space.ts";
import { firstFew } from "../../text/shorten.ts";
import { pacer } from "../../waiting/pacer.ts";
import { foldersAbove, isUnder } from "../files/paths.ts";
import type { Lease } from "../lease.ts";
import { type Entry, MB, type SandboxFiles, type SandboxOptions, type Scan, WORKSPACE } from "../provider.ts";
import { stage } from "./blobs.ts";
import { type Change, MAX_PATH_BYTES, type Removal, type Stored, type WorkspaceStore } from "./store.ts";
import { isDependencyFolder, isUnsavedFolder } from "./unsaved.ts";

const KEPT_LISTINGS = 8;
const BATCH = { entries: 250, bytes: 4 * MB };

export interface CopyParts extends Pick<SandboxOptions, "db" | "dataDir" | "config"> {
  store: WorkspaceStore;
  files: SandboxFiles;
  lease: Lease;
  notify: (note: string) => void;
  /** Hears what each save stored. */
  saved: (changes: Change[]) => void;
}

interface SaveOptions {
  restored?: Map<string, Stored | Removal>;
  onlyNeeded?: string | undefined;
}

/** A sandbox's copy of the stored workspace. Its caller makes one call at a time. */
export class WorkingCopy {
  /** As of the latest scan. */
  memories: Scan["memories"] = new Map();
  private readonly parts: CopyParts;
  /** The sandbox's listing of what is saved. */
  private listing: string | undefined;
  /** The copy holds every change up to this revision, and those of the later revisions that it made itself. */
  private revision = 0;
  private readonly ownRevisions = new Set<number>();

  constructor(parts: CopyParts) {
    this.parts = parts;
  }

  /** Finds out how old a copy that was there already is. One that the store does not know counts as holding nothing. */
  async recognise(): Promise<void> {
    const listings = new Map(this.parts.lease.state.listings);
    const { base, memories } = await this.parts.files.scan([...listings.keys()]);
    this.listing = base !== undefined && listings.has(base) ? base : undefined;
    this.revision = listings.get(base ?? "") ?? 0;
    this.memories = memories;
  }

  /** Brings in what the store has gained from uploads, file tools and other copies. The store wins every conflict. */
  async restore(isRetry = false): Promise<void> {
    const { store, files, dataDir, notify } = this.parts;
    const { changes, revision } = await this.incoming();
    if (changes.length === 0) return this.advance(revision);
    const entries = new Map(changes.flatMap((change) => (change.kind === "removed" ? [] : [[change.path, change]])));
    const bytes = sizeOf([...entries.values()]);
    if (bytes > MB && !(await hasRoom(dataDir, bytes))) throw noRoom();
    // A first try fails where a folder stands in a file's place, or where a file is replaced while it is being sent.
    const gone = changes.filter(({ kind }) => kind === "removed" || (isRetry && kind !== "directory"));
    const contentOf = ({ path }: Entry): AsyncIterable<Buffer> => store.content(entries.get(path)!);
    try {
      await files.write(topmost(gone.map(({ path }) => path)), [...entries.values()], contentOf);
    } catch (error) {
      if (isRetry) throw error;
      return this.restore(true);
    }
    const filled = new Set([...entries.keys()].map((path) => posix.dirname(path)));
    const emptied = [...entries.keys()].filter((path) => isDependencyFolder(path) && !filled.has(path));
    if (emptied.length > 0)
      notify(
        `Installed packages are not stored, so these folders are now empty: ${firstFew(emptied)}. Install them again.`,
      );
    this.advance(revision);
    await this.save({ restored: new Map(changes.map((change) => [change.path, change])) });
  }

  /**
   * Stores what commands have changed. `restored` is what was written just now, and so need not be read back. With
   * `onlyNeeded`, large files at other paths may be left for the next save, since they may well be growing still.
   */
  async save({ restored = new Map(), onlyNeeded }: SaveOptions = {}): Promise<void> {
    const { files, lease, store, notify } = this.parts;
    const next = randomUUID();
    const scan = await files.scan(this.listing ? [this.listing] : [], next);
    this.memories = scan.memories;
    if (scan.base !== this.listing) {
      // A command deleted the listing, so nothing tells what it changed from what it never had.
      [this.listing, this.revision] = [undefined, 0];
      this.ownRevisions.clear();
      return this.restore();
    }
    if (scan.changed.length + scan.removed.length === 0) return;

    const isNeeded = (path: string): boolean => !onlyNeeded || isUnder(path, onlyNeeded) || isUnder(onlyNeeded, path);
    const isPartial = scan.changed.some(({ path, size }) => size > BATCH.bytes && !isNeeded(path));
    const isOurs = (path: string): boolean => isStorable(path) && (!isPartial || isNeeded(path));
    const removed = scan.removed.filter((path) => isOurs(path) && restored.get(path)?.kind !== "removed");
    for (const folder of removed.filter(isUnsavedFolder))
      for (const { path } of await store.under(folder, { deep: true })) removed.push(path);
    const changed = scan.changed.filter((entry) => isOurs(entry.path) && !isAsStored(entry, restored.get(entry.path)));
    const tooLong = scan.changed.filter(({ path }) => !isStorable(path)).map(({ path }) => `${path.slice(0, 80)}…`);
    if (tooLong.length > 0) notify(`Paths of over ${MAX_PATH_BYTES} bytes are not stored: ${firstFew(tooLong)}.`);

    // Removals come last, so that a save which is refused or cut short loses no file that was only renamed.
    const kept = await this.withinQuota(changed, removed);
    const replaced = new Set(kept.flatMap(({ path, kind }) => (kind === "directory" ? [] : path)));
    const removals = Array.from(new Set(removed), (path): Change => ({ path, kind: "removed" }));
    const isInTheWay = ({ path }: Change): boolean => foldersAbove(path).some((folder) => replaced.has(folder));
    await this.commit(removals.filter(isInTheWay));
    await this.commit(this.withContent(kept));
    await this.commit(removals.filter((removal) => !isInTheWay(removal)));
    if (isPartial) return;
    const others = (lease.state.listings ?? []).filter(([name]) => name !== this.listing);
    lease.state.listings = [[next, this.revision], ...others.slice(0, KEPT_LISTINGS - 1)];
    this.listing = next;
    await lease.save();
  }

  private async incoming(): ReturnType<WorkspaceStore["since"]> {
    const { changes, revision } = await this.parts.store.since(this.revision);
    return { changes: changes.filter((change) => !this.ownRevisions.has(change.revision)), revision };
  }

  private advance(revision: number): void {
    this.revision = Math.max(this.revision, revision);
    while (this.ownRevisions.has(this.revision + 1)) this.revision++;
    for (const own of this.ownRevisions) if (own <= this.revision) this.ownRevisions.delete(own);
  }

  /** Sparse files and hard links take less room in the sandbox than in the store. The largest are left out first. */
  private async withinQuota(changed: Entry[], removed: string[]): Promise<Entry[]> {
    const { store, config, dataDir, notify } = this.parts;
    const freed = async (): Promise<number> => sizeOf(await store.at([...changed.map(({ path }) => path), ...removed]));
    let excess = (await store.size()) + sizeOf(changed) - config.disk_mb * MB;
    if (excess > 0) excess -= await freed();
    const largestFirst = excess > 0 ? changed.toSorted((a, b) => b.size - a.size) : [];
    const left = new Set(largestFirst.filter(({ size }) => size > 0 && (excess -= size) + size > 0));
    if (left.size > 0) {
      const paths = firstFew(Array.from(left, ({ path }) => path));
      notify(`The workspace would pass ${config.disk_mb} MB (sandbox.disk_mb), so these are not stored: ${paths}.`);
    }
    const kept = changed.filter((entry) => !left.has(entry));
    const bytes = sizeOf(kept);
    if (bytes === 0 || (await hasRoom(dataDir, bytes))) return kept;
    // A command that makes room must not be refused for a small file that it also wrote.
    if (bytes < MB && bytes < (await freed())) return kept;
    throw noRoom();
  }

  private async *withContent(changed: Entry[]): AsyncGenerator<Change> {
    yield* changed.filter(({ size }) => size === 0);
    const wanted = new Map(changed.flatMap((entry) => (entry.size > 0 ? [[entry.path, entry]] : [])));
    let room = 2 * this.parts.config.disk_mb * MB;
    for await (const { path, size, content } of this.parts.files.read([...wanted.keys()])) {
      const entry = wanted.get(path);
      if (!entry || (room -= size) < 0) throw new Error("The sandbox sent other files than it had listed.");
      wanted.delete(path);
      yield { ...entry, size, content: await stage(this.parts.db, content) };
    }
  }

  private async commit(changes: AsyncIterable<Change> | Change[]): Promise<void> {
    const { store, lease, saved } = this.parts;
    const pace = pacer();
    const isUnseen = (revision: number): boolean => revision > this.revision && !this.ownRevisions.has(revision);
    let batch: Change[] = [];
    let bytes = 0;
    const flush = async (): Promise<void> => {
      this.ownRevisions.add(await store.commit(batch, { holder: lease.holder, isUnseen }));
      this.advance(this.revision);
      saved(batch);
      [batch, bytes] = [[], 0];
      await pace();
    };
    for await (const change of changes) {
      bytes += change.kind === "file" ? change.size : 0;
      if (batch.push(change) >= BATCH.entries || bytes >= BATCH.bytes) await flush();
    }
    if (batch.length > 0) await flush();
  }
}

function isStorable(path: string): boolean {
  const isPlain = path.startsWith(`${WORKSPACE}/`) && !/\/\.{0,2}(\/|$)/.test(path);
  return isPlain && Buffer.byteLength(path) <= MAX_PATH_BYTES;
}

function isAsStored(entry: Entry, stored: Stored | Removal | undefined): boolean {
  if (stored?.kind !== entry.kind) return false;
  if (entry.kind === "symlink") return entry.target === stored.target;
  const isSameFile = entry.size === stored.size && entry.modifiedMs === stored.modifiedMs;
  return entry.mode === stored.mode && (entry.kind === "directory" || isSameFile);
}

/** Removing a folder removes all that is in it. */
function topmost(paths: string[]): string[] {
  const all = new Set(paths);
  return paths.filter((path) => !foldersAbove(path).some((folder) => all.has(folder)));
}

function sizeOf(entries: Entry[]): number {
  return entries.reduce((sum, { size }) => sum + size, 0);
}
