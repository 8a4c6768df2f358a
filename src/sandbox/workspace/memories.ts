import { buffer } from "node:stream/consumers";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { type Entry, MB, MEMORIES, type SandboxFiles, type Scan } from "../provider.ts";
import type { MemoryMount } from "../thread-sandbox.ts";

const MAX_BYTES = 16 * MB;
const MAX_FILES = 1000;

type Listing = Scan["memories"];

/** A sandbox's copy of the user's memories. Its caller makes one call at a time. */
export class MemoryFolder {
  /** Absent until the folder is filled. Until then its files may be leftovers, which must not be saved. */
  mount: MemoryMount | undefined;
  private readonly files: SandboxFiles;
  /** What the folder held when it last agreed with the store, by absolute path. */
  private known = new Map<string, { content: Buffer; stamp: string }>();

  constructor(files: SandboxFiles) {
    this.files = files;
  }

  /** Makes the folder hold the stored memories and nothing else, and gives its new listing. */
  async restore(mount: MemoryMount, present: Listing): Promise<Listing> {
    const wanted = new Map(Array.from(await mount.files(), ([path, content]) => [`${MEMORIES}/${path}`, content]));
    this.mount = mount;
    const isCurrent = ([path, content]: [string, Buffer]): boolean => {
      const last = this.known.get(path);
      return last !== undefined && last.stamp === present.get(path)?.stamp && last.content.equals(content);
    };
    const isSameSet = wanted.size === present.size && wanted.size === this.known.size;
    if (isSameSet && [...wanted].every(isCurrent)) return present;

    this.known = new Map();
    const leftovers = ((await this.files.list(MEMORIES, false)) ?? []).map(({ path }) => path);
    const entries = Array.from(wanted, ([path, { length: size }]): Entry => {
      return { path, size, kind: "file", mode: 0o644, modifiedMs: Date.now() };
    });
    await this.files
      .write(leftovers, entries, ({ path }) => [wanted.get(path)!])
      // Memories named `a` and `a/b` cannot both be files, which must not stop every command.
      .catch(() => {});
    const { memories } = await this.files.scan([]);
    for (const [path, { stamp }] of memories) {
      const content = wanted.get(path);
      if (content) this.known.set(path, { content, stamp });
    }
    return memories;
  }

  /** Stores what commands changed. What is refused is gone from the folder by the next command. */
  async save(present: Listing): Promise<void> {
    const { mount } = this;
    if (!mount) return;
    const touched = [...present].filter(([path, { stamp }]) => this.known.get(path)?.stamp !== stamp);
    if (touched.length > MAX_FILES || touched.reduce((sum, [, { size }]) => sum + size, 0) > MAX_BYTES)
      throw new SkillhostError(413, "memory_too_large", `One command may change ${MAX_FILES} files and 16 MB there.`);
    const next = new Map([...this.known].filter(([path]) => present.has(path)));
    let room = MAX_BYTES;
    for await (const { path, size, content } of this.files.read(touched.map(([name]) => name))) {
      const stamp = present.get(path)?.stamp;
      if (!stamp || (room -= size) < 0) throw new SkillhostError(409, "file_changed", `${path} is still changing.`);
      next.set(path, { content: await buffer(content), stamp });
    }
    const changes = [...new Set([...this.known.keys(), ...next.keys()])]
      .map((path) => {
        const [before, after] = [this.known.get(path)?.content, next.get(path)?.content];
        return { path: path.slice(MEMORIES.length + 1), before, after };
      })
      .filter(({ before, after }) => !before || !after?.equals(before));
    if (changes.length > 0) await mount.save(changes);
    this.known = next;
  }
}
