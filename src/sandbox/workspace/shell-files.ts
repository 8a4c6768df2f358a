// A real sandbox's files are listed and moved by find and tar inside it. The kernel then keeps every link within the
// sandbox, whatever its processes do meanwhile, and the server's thread does no work for a file that did not change.
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { pacer } from "../../waiting/pacer.ts";
import { foldersAbove } from "../files/paths.ts";
import type { Bytes, Entry, RunScript, SandboxFiles, Scan } from "../provider.ts";
import { HOME, MEMORIES, STATE, VENV, WORKSPACE } from "../provider.ts";
import { bytesOf, escapesIn, nameOf, shellWord } from "./names.ts";
import { UNSAVED_NAMES } from "./unsaved.ts";

const MAX_CHANGES = 1_000_000;
/** More than a command may change there, so that the excess is noticed. */
const MAX_MEMORIES = 20_000;
const KINDS: Record<string, Entry["kind"]> = { f: "file", d: "directory", l: "symlink" };
/** Kind, mode, size, modified time, changed time, the path, and a link's target. No path has two slashes in a row. */
const RECORD = /^(\t?)([fdl]) (\d+) (\d+) (-?[\d.]+) (\S+) (\/.*?)(?:\/\/(.*))?$/s;
const FORMAT = String.raw`%y %m %s %T@ %C@ %p`;

/** A folder's own times and size say nothing that its entries do not. What the owner cannot read is made readable. */
const LIST_WORKSPACE = String.raw`find -H ${MEMORIES} ${WORKSPACE} -ignore_readdir_race -mindepth 1 \
  -type f \( -perm -400 -o -exec chmod u+r {} \; , \
    -path '${MEMORIES}/*' -printf 'M${FORMAT}\0' -o -fprintf new '${FORMAT}\0' \) -o \
  -type d \( -perm -500 -o -exec chmod u+rx {} \; , -path '${MEMORIES}/*' -o -fprintf new 'd %m 0 0 0 %p\0' \
    \( ${UNSAVED_NAMES.map((name) => `-name ${name}`).join(" -o ")} \) -prune \) -o \
  -type l ! -path '${MEMORIES}/*' -fprintf new '${FORMAT}//%l\0'`;

export function shellFiles(run: RunScript): SandboxFiles {
  return {
    async scan(known, next) {
      const findBase = `cd ${STATE} || exit; base=/dev/null
        for name in ${known.join(" ")}; do [ -f "$name" ] && base=$name && break; done; printf '%s\\0' "$base"`;
      // A listing that is cut short would read as deletions, so only a find that had no trouble counts.
      const script = next
        ? `${findBase}
          for folder in ${WORKSPACE} ${MEMORIES}; do [ -r $folder -a -x $folder ] || chmod u+rwx $folder; done
          list() { ${LIST_WORKSPACE}; }; list || list || list || exit
          [ ! -s new -a ! -s "$base" ] || cmp -s new "$base" && exit
          for name in *; do [ "$name" = new -o "$name" = "$base" ] || rm -rf -- "$name"; done
          set -e -o pipefail; sort -z "$base" > old; sort -z new | comm -z -3 old -; mv new ${next}`
        : `${findBase}
          shopt -s nullglob dotglob; set -- ${MEMORIES}/*
          [ $# = 0 ] || find -H ${MEMORIES} -type f -printf 'M${FORMAT}\\0' 2>/dev/null || :`;
      return readScan(records(run(script)));
    },

    async list(path, deep) {
      const script = `[ -e ${shellWord(path)} ] || exit 0
        find -H ${shellWord(path)} ${deep ? "" : "-maxdepth 1"} -type f,d,l -printf '${FORMAT}\\0' 2>/dev/null || :`;
      const entries: Entry[] = [];
      for await (const record of records(run(script))) entries.push(parse(record).entry);
      return entries[0]?.kind === "directory" ? entries.slice(1) : entries[0] && entries;
    },

    async *read(paths, { followLinks } = { followLinks: false }) {
      if (paths.length === 0) return;
      // The status 1 means that a file changed while it was read, which the next scan sees.
      const script = `tar -c --format=gnu -P --no-recursion --hard-dereference --ignore-failed-read \
        ${followLinks ? "--dereference" : ""} --null --no-unquote -T - || [ $? = 1 ]`;
      // tar-stream's types lack this option, and do not say that its streams give buffers.
      const options: object = { filenameEncoding: "latin1" };
      const archive = (await import("tar-stream")).extract(options);
      const reading = pipeline(run(script, Readable.from([nameList(paths)])), archive);
      reading.catch(() => {});
      for await (const entry of archive) {
        const { name, size, type } = entry.header;
        if (type === "file") yield { path: nameOf(name), size, content: entry as AsyncIterable<Buffer> };
        entry.resume();
      }
      await reading;
    },

    async write(remove, entries, contentOf) {
      const folders = new Set([...remove, ...entries.map(({ path }) => path)].flatMap(foldersAbove));
      const escapes = escapesIn(entries.flatMap(({ path, target = "" }) => [path, target]));
      // tar-stream writes only UTF-8, so tar turns the escapes in names back into bytes.
      const byteOf = (hex: string): string => (hex === "5c" ? String.raw`\\\\` : `\\x${hex}`);
      const transforms = escapes.map((hex) => String.raw`--transform=$'s/\\\\x${hex}/${byteOf(hex)}/g'`);
      // The input is two lists that each end with an empty name, and then the archive.
      const script = `next() { IFS= read -rd '' name && [ "$name" ]; }
        while next; do
          if [ -d "$name" ]; then [ -w "$name" -a -x "$name" -o ! -O "$name" ] || chmod u+rwx "$name"
          elif [ -e "$name" -o -L "$name" ]; then rm "$name"; fi
        done
        gone=(); while next; do gone+=("$name"); done
        all() { printf '%s\\0' "\${gone[@]}" | xargs -0 "$@" 2>/dev/null; }
        [ \${#gone[@]} = 0 ] || all rm -rf || { all chmod -R u+rwx; all rm -rf; }
        tar -x -P -p --no-same-owner --delay-directory-restore --warning=no-timestamp ${transforms.join(" ")}`;
      async function* input(): AsyncGenerator<Buffer> {
        yield nameList([...[...folders].sort(), "", ...remove, ""]);
        yield* archiveOf(entries, contentOf);
      }
      await text(run(script, Readable.from(input(), { objectMode: false })));
    },

    async usage() {
      // A file that was deleted while it is open still takes up room.
      const script = String.raw`{
        find ${[WORKSPACE, "/tmp", "/var/tmp", HOME, MEMORIES, VENV, STATE].join(" ")} -ignore_readdir_race \
          \( -type d ! -perm -500 -exec chmod u+rx {} \; , -printf '%i %k\n' \)
        find -L /proc/[0-9]*/fd -maxdepth 1 -type f -links 0 -printf '%i %k\n'
      } 2>/dev/null | awk '!seen[$1]++ { total += $2 < 1 ? 1 : $2 } END { printf "%.0f", total }'`;
      return Number(await text(run(script))) * 1024;
    },
  };
}

/** A tar archive of the entries, under their absolute paths. */
export async function* archiveOf(entries: Entry[], contentOf: (entry: Entry) => Bytes): AsyncGenerator<Buffer> {
  const archive = (await import("tar-stream")).pack();
  async function fill(): Promise<void> {
    const pace = pacer();
    for (const entry of entries) {
      const { path: name, kind: type, mode, size, target: linkname } = entry;
      // The plain header has only whole seconds.
      const header = { name, type, mode, linkname, pax: { mtime: (entry.modifiedMs / 1000).toFixed(3) } };
      if (type === "file") await pipeline(Readable.from(contentOf(entry)), archive.entry({ ...header, size }));
      else archive.entry(header, "");
      await pace();
    }
    archive.finalize();
  }
  fill().catch((error: Error) => archive.destroy(error));
  yield* archive as AsyncIterable<Buffer>;
}

async function readScan(output: AsyncGenerator<string, void>): Promise<Scan> {
  const { value: base } = await output.next();
  const scan: Scan = {
    base: base === "/dev/null" ? undefined : String(base),
    changed: [],
    removed: [],
    memories: new Map(),
  };
  const gone = new Set<string>();
  for await (const record of output) {
    const isMemory = record.startsWith("M");
    const { entry, stamp, isAdded } = parse(isMemory ? record.slice(1) : record);
    if (isMemory) {
      if (scan.memories.size < MAX_MEMORIES) scan.memories.set(entry.path, { size: entry.size, stamp });
    } else if (isAdded) scan.changed.push(entry);
    else gone.add(entry.path);
  }
  for (const { path } of scan.changed) gone.delete(path);
  return { ...scan, removed: [...gone] };
}

function parse(record: string): { entry: Entry; stamp: string; isAdded: boolean } {
  const [, added, kind = "", mode = "", size, modified, changed, path = "", target] = RECORD.exec(record) ?? [];
  if (!KINDS[kind]) throw new SkillhostError(500, "sandbox_failed", "The sandbox's list of its files was garbled.");
  const entry: Entry = {
    path: nameOf(path),
    kind: KINDS[kind],
    mode: parseInt(mode, 8) & 0o777,
    size: kind === "f" ? Number(size) : 0,
    modifiedMs: kind === "d" && modified === "0" ? Date.now() : Math.round(Number(modified) * 1000),
    target: target && nameOf(target),
  };
  return { entry, stamp: `${size} ${changed}`, isAdded: added === "\t" };
}

/** The parts of the output that each end with a NUL, with one character for each byte. */
async function* records(output: AsyncIterable<Buffer>): AsyncGenerator<string, void> {
  const pace = pacer();
  let rest = "";
  let count = 0;
  for await (const chunk of output) {
    const parts = (rest + chunk.toString("latin1")).split("\0");
    rest = parts.pop() ?? "";
    if ((count += parts.length) > MAX_CHANGES || rest.length > 1 << 20) throw tooManyFiles();
    yield* parts;
    await pace();
  }
}

function tooManyFiles(): SkillhostError {
  return new SkillhostError(413, "too_many_files", `No more than ${MAX_CHANGES} files can be listed or saved at once.`);
}

function nameList(paths: string[]): Buffer {
  return bytesOf(paths.map((path) => `${path}\0`).join(""));
}
