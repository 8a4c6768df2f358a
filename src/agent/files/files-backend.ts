import { posix } from "node:path";
import { setImmediate } from "node:timers/promises";
import type { DeleteResult, EditResult, WriteResult } from "deepagents";
import { messageOf } from "../../errors/skillhost-error.ts";
import { FolderBackend, partsOf, type StoredFile, type Walk } from "../../registry/folder-backend.ts";
import { invalidPath } from "../../sandbox/errors.ts";
import { decodeText, encodeLike } from "../../text/decode-text.ts";
import { byText } from "../../text/order.ts";
import type { AgentFiles } from "./agent-files.ts";

/** The file tools' view of one of the agent's folders. It remembers what it showed, so that a write can tell a conflict. */
export class FilesBackend extends FolderBackend {
  private readonly seen = new Map<string, Buffer | undefined>();
  private readonly files: AgentFiles;

  constructor(files: AgentFiles) {
    super(files.folder);
    this.files = files;
  }

  async text(path: string): Promise<string> {
    const bytes = (await this.find(path))?.bytes;
    return bytes ? (decodeText(bytes) ?? bytes.toString()) : "";
  }

  override write(path: string, content: string): Promise<WriteResult> {
    return attempt(async () => {
      // A NUL would make a command's output, set aside as a file, look binary.
      await this.store(await this.storedName(path), Buffer.from(content.replaceAll("\0", "\u2400")));
      return { path, filesUpdate: null };
    });
  }

  override edit(path: string, old: string, replacement: string, replaceAll = false): Promise<EditResult> {
    return attempt(async () => {
      const file = await this.find(path);
      if (!file) return this.missing(path);
      const shown = this.absolute(path);
      const text = decodeText(file.bytes);
      if (text === undefined) throw new Error(`${shown} is not UTF-8 or UTF-16 text. Use a command to change it.`);
      if (old === "" && text !== "") throw new Error("The text to replace is empty.");
      // A model writes plain line ends and composed accents, whatever the file has.
      const asInFile = (part: string): string => (text.includes("\r\n") ? part.replace(/\r?\n/g, "\r\n") : part);
      const spellings = [old, asInFile(old)].flatMap((each) => [each, each.normalize(), each.normalize("NFD")]);
      const found = spellings.find((each) => text.includes(each));
      if (found === undefined) throw new Error(`The text to replace was not found in ${shown}.`);
      const parts = found === "" ? ["", ""] : text.split(found);
      const occurrences = parts.length - 1;
      if (occurrences > 1 && !replaceAll)
        throw new Error(
          `The text to replace occurs ${occurrences} times in ${shown}. Give more of it, or set replace_all.`,
        );
      await this.store(file.path.slice(1), encodeLike(file.bytes, parts.join(asInFile(replacement))));
      return { path, occurrences, filesUpdate: null };
    });
  }

  override delete(path: string): Promise<DeleteResult> {
    return attempt(async () => {
      const found: StoredFile[] = [];
      for await (const file of this.filesUnder(path)) found.push(file);
      if (found.length === 0 && partsOf(path).length > 0) return this.missing(path);
      // Where both spellings of a name are stored, only the one that was asked for goes.
      const exact = found.filter((file) => file.path === path);
      for (const file of exact.length > 0 ? exact : found) {
        const name = file.path.slice(1);
        const before = this.seen.get(name);
        if (before && !file.bytes?.equals(before))
          throw new Error(
            `${this.absolute(file.path)} has changed since you read it. Read it again before you delete it.`,
          );
        this.seen.set(name, file.bytes);
        await this.store(name, undefined);
      }
      return { path, filesUpdate: null };
    });
  }

  protected async find(path: string): Promise<(StoredFile & { bytes: Buffer }) | undefined> {
    if (partsOf(path).length === 0) return undefined;
    const name = await this.storedName(path);
    const bytes = await this.files.get(name);
    this.seen.set(name, bytes);
    return bytes && { path: `/${name}`, size: bytes.length, bytes };
  }

  protected async *walk({ wanted }: Walk): AsyncGenerator<StoredFile> {
    for (const [name, bytes] of [...(await this.files.files())].sort(([a], [b]) => byText(a, b))) {
      if (wanted(`/${name}`)) yield { path: `/${name}`, size: bytes.length, bytes };
      await setImmediate();
    }
  }

  /** The name that the file at this path has, or would get. */
  private async storedName(path: string): Promise<string> {
    const name = posix.normalize(`/${path}`).slice(1);
    if (!name || name.endsWith("/") || name.includes("\0"))
      throw invalidPath(JSON.stringify(path), "is not a file's path");
    if (name.normalize() === name.normalize("NFD") || (await this.files.get(name))) return name;
    return [...(await this.files.files()).keys()].find((stored) => stored.normalize() === name.normalize()) ?? name;
  }

  private async store(name: string, after: Buffer | undefined): Promise<void> {
    const before = this.seen.has(name) ? this.seen.get(name) : await this.files.get(name);
    await this.files.save([{ path: name, before, after }]);
    this.seen.set(name, after);
  }
}

function attempt<T>(work: () => Promise<T>): Promise<T | { error: string }> {
  return work().catch((error: unknown) => ({ error: messageOf(error) }));
}
