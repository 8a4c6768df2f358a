import type { ContentBlock } from "@langchain/core/messages";
import type { Message } from "./entry.ts";

/** Images and PDFs in one request, and their size in base64. Gemini takes 20 MB in all, and Anthropic 32. */
const MOST = { count: 20, size: 12_000_000 };

/**
 * Puts notes in the place of the oldest images and PDFs, once there are too many. That changes the prompt's beginning,
 * which providers cache, so it goes down to a quarter of the limit and is not needed again soon. What the model has not
 * seen yet stays, up to the whole limit.
 */
export function withRecentMedia(messages: Message[]): Message[] {
  const unseenFrom = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  const media = messages.flatMap(({ content }, index) =>
    typeof content === "string" ? [] : content.filter(isMedia).map((block) => ({ block, isSeen: index < unseenFrom })),
  );
  let count = media.length;
  let size = media.reduce((sum, { block }) => sum + block.data.length, 0);
  const fits = (share: number): boolean => count <= MOST.count * share && size <= MOST.size * share;
  if (fits(1)) return messages;

  const dropped = new Set<ContentBlock>();
  for (const { block, isSeen } of media) {
    if (isSeen ? fits(1 / 4) : fits(1) || count === 1) break;
    dropped.add(block);
    count--;
    size -= block.data.length;
  }
  return messages.map((message) => {
    if (message.role === "assistant" || typeof message.content === "string") return message;
    return { ...message, content: message.content.map((block) => (dropped.has(block) ? noteFor(block) : block)) };
  });
}

function isMedia(block: ContentBlock): block is ContentBlock & { data: string } {
  return typeof block.data === "string";
}

function noteFor({ name }: ContentBlock): ContentBlock {
  const what = typeof name === "string" ? name : "A file";
  return { type: "text", text: `\n[${what} is left out here to save room. To see it, use read_file.]` };
}
