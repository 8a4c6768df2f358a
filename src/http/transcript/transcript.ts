import { createHash } from "node:crypto";
import mime from "mime";
import { attachmentName, nameApart } from "../../agent/attachments.ts";
import type { Attachment } from "../../agent/turn.ts";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import type { ChatRequest } from "../../runs/chat-request.ts";

/** One message of a conversation that a client keeps itself, and sends whole with each request. */
export interface Said {
  role: "user" | "assistant";
  text: string;
  files: Attachment[];
}

export function digest(...parts: (string | Buffer)[]): string {
  const hash = createHash("sha256");
  for (const part of parts) hash.update(`${Buffer.byteLength(part)}:`).update(part);
  return hash.digest("hex");
}

/** A message's text and files, from its parts in order. */
export function saidOf(role: Said["role"], parts: (string | Attachment)[]): Said {
  return {
    role,
    text: parts.filter((part) => typeof part === "string").join("\n"),
    files: parts.filter((part) => typeof part !== "string"),
  };
}

/** A file without a name is named for its bytes, so that it never replaces another in the workspace. */
export function attachmentOf(base64: string, mediaType: string, filename = ""): Attachment {
  const content = Buffer.from(base64, "base64");
  const name = attachmentName(filename).split("/").at(-1);
  if (name) return { name, content };
  // Clients also write image/jpg, which is not registered.
  const image = /^image\/([a-z\d]+)/i.exec(mediaType)?.[1];
  const extension = image ?? mime.getExtension(mediaType) ?? "bin";
  return { name: `${image ? "image" : "file"}-${digest(content).slice(0, 8)}.${extension}`, content };
}

/** Undefined for anything but a base64 `data:` URL. */
export function attachmentAt(url: string, filename?: string): Attachment | undefined {
  const header = /^data:([^,;]*)(?:;[^,;]*)*;base64,/i.exec(url.slice(0, 500));
  return header ? attachmentOf(url.slice(header[0].length), header[1] ?? "", filename) : undefined;
}

/** The request that adds these messages to a thread, and answers the last. */
export function turnOf(messages: Said[]): Pick<ChatRequest, "message" | "history" | "attachments"> {
  const last = messages.at(-1);
  if (last?.role !== "user" || !(last.text.trim() || last.files.length > 0)) {
    throw new SkillhostError(400, "invalid_request", "messages: The last message must be the user's, and not empty.");
  }
  const attachments = new Map<string, Attachment>();
  function attach({ name, content }: Attachment): string {
    const taken = attachments.get(name)?.content.equals(content) === false;
    const free = taken ? nameApart(name, content) : name;
    attachments.set(free, { name: free, content });
    return `[Attached: ${free}]`;
  }
  // All files go in with the last message, so an earlier one says which were its own.
  const history = messages
    .slice(0, -1)
    .map(({ role, text, files }) => ({ role, text: [text, ...files.map(attach)].join("\n").trim() }))
    .filter(({ text }) => text);
  const attached = last.files.map(attach).join("\n");
  return { message: last.text.trim() ? last.text : attached, history, attachments: [...attachments.values()] };
}
