/** Without control characters, which a terminal would obey. */
export function oneLine(text: string, length = Infinity): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, " ").trim();
  return line.length > length ? `${line.slice(0, length - 1).toWellFormed()}…` : line;
}

/** Keeps the start and the end, and says how much is left out between them. */
export function bothEnds(text: string, room: number): string {
  if (text.length <= room) return text;
  const half = Math.floor(room / 2);
  const gap = `\n[… ${text.length - 2 * half} characters left out …]\n`;
  return (text.slice(0, half) + gap + text.slice(-half)).toWellFormed();
}

export function firstFew(items: string[]): string {
  return items.slice(0, 5).join(", ") + (items.length > 5 ? ` and ${items.length - 5} more` : "");
}
