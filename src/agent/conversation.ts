import type { BaseMessage, ContentBlock } from "@langchain/core/messages";
import type { ToolCall } from "../events/run-result.ts";
import type { Content, Entry, Message } from "./entry.ts";
import { withRecentMedia } from "./recent-media.ts";

const INTERRUPTED =
  "The run ended before this call returned. It may have taken effect in part, in whole or not at all, and was not run again.";

const FORMAT_1_SUMMARY = "The earlier part of this conversation is summarized here.";

/** What one agent or subagent knows of its thread: a fold over the log, and the only source of its messages. */
export class Conversation {
  messages: Message[] = [];
  /** Loaded skills, oldest first, with the digest whose instructions are in `messages`; null once outdated. */
  loaded = new Map<string, string | null>();
  /** Skills that the file tools have read from. */
  read = new Set<string>();
  /** What each skill's $ARGUMENTS were last filled with. */
  commands = new Map<string, string>();
  startsWithSummary = false;
  /** The calls of the last reply that have no result yet. */
  readonly pending = new Map<string, ToolCall>();
  readonly callIds = new Set<string>();
  /** The provider's count of the context, when it held this many messages. */
  measured = { tokens: 0, messages: 0 };
  /** The messages as LangChain takes them. */
  readonly converted = new WeakMap<Message, BaseMessage>();
  private readonly media = new Map<string, ContentBlock[]>();

  apply(entry: Entry): void {
    switch (entry.type) {
      case "thread.user":
        this.messages.push({ role: "user", content: entry.text.toWellFormed() });
        break;
      case "thread.note":
        this.messages.push({ role: "user", content: entry.text.toWellFormed(), byRuntime: true });
        break;
      case "thread.context": {
        const bare = this.messages.pop();
        const typed = entry.text ?? textOf(bare?.content ?? "");
        const text = (typed + entry.appended).toWellFormed();
        this.messages.push({ role: "user", content: withMedia(text, entry.images), typed, links: bare?.links });
        if (entry.images.length > 0) this.messages = withRecentMedia(this.messages);
        break;
      }
      case "thread.links": {
        const last = this.messages.pop();
        if (last) this.messages.push({ ...last, links: [...(last.links ?? []), ...entry.links] });
        break;
      }
      case "thread.assistant": {
        const { text, calls, provider } = entry;
        // Some providers refuse a history that holds an empty reply.
        if (!text && calls.length === 0) break;
        this.messages.push({ role: "assistant", content: text, calls, provider });
        for (const call of calls) this.expect(call);
        break;
      }
      case "thread.media":
        this.media.set(entry.call_id, entry.blocks);
        break;
      case "tool.result":
        this.answer(entry.call_id, withMedia(entry.output, this.media.get(entry.call_id) ?? []), entry.is_error);
        if (this.media.delete(entry.call_id)) this.messages = withRecentMedia(this.messages);
        break;
      case "run.finished":
        if (entry.status !== "waiting") for (const id of this.pending.keys()) this.answer(id, INTERRUPTED, true);
        break;
      case "skill.loaded":
        this.loaded.delete(entry.name);
        this.loaded.set(entry.name, entry.digest);
        break;
      case "thread.command":
        this.commands.set(entry.name, entry.args);
        break;
      case "thread.outdated":
        for (const name of entry.names) this.loaded.set(name, null);
        break;
      case "thread.compacted":
        this.messages = withAuthors(entry.messages);
        this.loaded = new Map(entry.loaded);
        this.read = new Set(entry.read);
        this.commands = new Map(entry.commands);
        this.startsWithSummary = true;
        this.measured = { tokens: 0, messages: 0 };
        for (const message of this.messages) if (message.role === "tool") this.callIds.add(message.call_id);
        break;
      case "thread.usage":
        if (entry.step) this.measured = { tokens: entry.usage.input_tokens, messages: this.messages.length };
        break;
    }
  }

  private expect(call: ToolCall): void {
    this.pending.set(call.call_id, call);
    this.callIds.add(call.call_id);
    const path = call.name === "read_file" ? call.arguments.file_path : undefined;
    const skill = typeof path === "string" ? /^\/skills\/([^/]+)\//.exec(path)?.[1] : undefined;
    if (skill) this.read.add(skill);
  }

  /** A call from the interpreter was never pending, and so leaves no message. */
  private answer(call_id: string, content: Content, is_error: boolean): void {
    const call = this.pending.get(call_id);
    if (call) this.messages.push({ role: "tool", call_id, name: call.name, content, is_error });
    this.pending.delete(call_id);
  }
}

/** Format 1 does not say which text of a compaction is the user's own, so none of it is taken for that. */
function withAuthors(messages: Message[]): Message[] {
  const [first, ...kept] = messages;
  if (first?.role !== "user" || first.byRuntime || !textOf(first.content).startsWith(FORMAT_1_SUMMARY))
    return [...messages];
  return [{ ...first, byRuntime: true }, ...kept.map((one) => (one.role === "user" ? { ...one, typed: "" } : one))];
}

/** The part of a message that the user wrote. */
export function typedIn(message: Message): string {
  if (message.role !== "user") return "";
  return message.typed ?? (message.byRuntime ? "" : textOf(message.content));
}

function withMedia(text: string, media: ContentBlock[]): Content {
  if (media.length === 0) return text;
  return text ? [{ type: "text", text }, ...media] : media;
}

export function textOf(content: Content): string {
  if (typeof content === "string") return content;
  return content.map((block) => (block.type === "text" && typeof block.text === "string" ? block.text : "")).join("");
}
