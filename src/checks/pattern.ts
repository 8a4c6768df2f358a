/** A pattern may start with flags, as in Python and Go: `(?i)total`. */
export function toRegExp(source: string): RegExp {
  const [prefix = "", flags = ""] = /^\(\?([ims]+)\)/.exec(source) ?? [];
  const body = source.slice(prefix.length);
  // Unicode mode refuses harmless escapes such as \-, so only a pattern that needs it gets it.
  return new RegExp(body, /\\[pPu]\{/.test(body) ? `${flags}u` : flags);
}

/** The start of the first match, or null. */
export function firstMatch(source: string, text: string): string | null {
  return toRegExp(source).exec(text)?.[0].slice(0, 200) ?? null;
}
