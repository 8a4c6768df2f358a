// Linux names files with bytes, which need not be UTF-8: an archive from Windows may hold GBK or Shift JIS. Such a
// byte is spelled `\xb1`, as in bash's $'…', so that every file has a name that JSON, SQL and a model can carry.
import { isUtf8 } from "node:buffer";

const ESCAPE = /\\x(5c|[89a-f][0-9a-f])/g;
/** A backslash that would read as the start of an escape. */
const AMBIGUOUS = /\\(?=x(?:5c|[89a-f][0-9a-f]))/g;

/** `raw` has one character for each byte, as latin1 gives. */
export function nameOf(raw: string): string {
  const plain = raw.replace(AMBIGUOUS, String.raw`\x5c`);
  // Some pairs of a legacy encoding happen to be valid UTF-8, so each part of a path is taken as one or the other.
  return plain.replace(/[^/]*[\x80-\xff][^/]*/g, (part) => {
    const bytes = Buffer.from(part, "latin1");
    return isUtf8(bytes) ? bytes.toString() : part.replace(/[\x80-\xff]/g, (byte) => `\\x${hexOf(byte)}`);
  });
}

export function bytesOf(name: string): Buffer {
  const raw = Buffer.from(name).toString("latin1");
  return Buffer.from(
    raw.replace(ESCAPE, (_escape, hex: string) => String.fromCharCode(parseInt(hex, 16))),
    "latin1",
  );
}

/** The one spelling of the file that `name` means. */
export function canonicalName(name: string): string {
  return nameOf(bytesOf(name).toString("latin1"));
}

/** A word for bash that stands for the name's very bytes. */
export function shellWord(name: string): string {
  const raw = bytesOf(name).toString("latin1");
  return `$'${raw.replace(/[^\w./ -]/g, (byte) => `\\x${hexOf(byte)}`)}'`;
}

/** The distinct escapes in these names, as hex digits. That of the backslash comes last, as it must be undone last. */
export function escapesIn(names: string[]): string[] {
  const found = names.flatMap((name) => Array.from(name.matchAll(ESCAPE), ([, hex = ""]) => hex));
  return [...new Set(found)].sort().reverse();
}

function hexOf(byte: string): string {
  return byte.charCodeAt(0).toString(16).padStart(2, "0");
}
