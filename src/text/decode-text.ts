/**
 * The text of a file, without its byte order mark: UTF-16 where the mark says so, and otherwise UTF-8.
 * Undefined for a binary file, and for text in an encoding that nothing names.
 */
export function decodeText(bytes: Uint8Array): string | undefined {
  try {
    const text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** Edited text in the encoding of the file that it came from, with the byte order mark that the file had. */
export function encodeLike(original: Uint8Array, text: string): Buffer {
  const encoding = encodingOf(original);
  const hasMark = encoding !== "utf-8" || (original[0] === 0xef && original[1] === 0xbb && original[2] === 0xbf);
  const bytes = Buffer.from(hasMark ? `\uFEFF${text}` : text, encoding === "utf-8" ? "utf8" : "utf16le");
  return encoding === "utf-16be" ? bytes.swap16() : bytes;
}

function encodingOf([first, second]: Uint8Array): "utf-8" | "utf-16le" | "utf-16be" {
  if (first === 0xff && second === 0xfe) return "utf-16le";
  return first === 0xfe && second === 0xff ? "utf-16be" : "utf-8";
}
