const HINTS: [RegExp, string][] = [
  [/^\s*```/, "Remove the Markdown code fence."],
  [/[\u00A0\u3000]/, "The line has a non-breaking or full-width space. Type a plain one."],
  [/[\u200B\uFEFF]/, "The line has an invisible character. Type it again."],
  [/^[\s"\w.-]*：/, "The line has a full-width colon. Type a plain one."],
  [/(^|[:,[{-])\s*[“”‘’]/, "The line has curly quotes. Type straight ones."],
];

/** For a line with a fault: what pasting has brought along and a parser's message would not name, or "". */
export function pastingHint(line: string): string {
  return HINTS.find(([sign]) => sign.test(line))?.[1] ?? "";
}
