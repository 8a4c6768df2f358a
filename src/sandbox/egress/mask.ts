/** Masking anything shorter would garble ordinary text, and give the value away by doing so. */
const MIN_LENGTH = 4;
const MIN_ENCODED_LENGTH = 8;

export interface Masker {
  (text: string): string;
  /** Masks text that arrives in pieces, holding back an end that could be the start of a secret. */
  stream(): { write(text: string): string; end(): string };
}

type Pairs = (readonly [string, string])[];

/**
 * Replaces each secret, given as a name and a value, with its name. A stream waits only for those that commands hold:
 * whoever watches it pause learns whether a guess is the start of a secret, and the proxied ones must not be guessable.
 */
export function masker(exposed: Pairs, proxied: Pairs = []): Masker {
  const replacementsOf = (secrets: Pairs): Pairs =>
    secrets.flatMap(([name, value]) => formsOf(value).map((form) => [form, `[secret ${name}]`] as const));
  const awaited = exposed.flatMap(([, value]) => formsOf(value));
  return replacer(replacementsOf([...exposed, ...proxied]), (end) =>
    awaited.some((form) => form.length > end.length && form.startsWith(end)),
  );
}

/**
 * Replaces secrets in a reply's bytes, which it takes and gives as Latin-1 text. Its stream holds back the end of any
 * unfinished line, whatever that says, so that its pauses tell a command nothing.
 */
export function replyMasker(replacements: Pairs): Masker {
  const asBytes = replacements.map(([from, to]) => [Buffer.from(from).toString("latin1"), to] as const);
  return replacer(asBytes, (end) => !end.includes("\n"));
}

function replacer(replacements: Pairs, holdsBack: (end: string) => boolean): Masker {
  const table = new Map(replacements);
  const longestFirst = [...table.keys()].toSorted((a, b) => b.length - a.length);
  const escaped = longestFirst.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|") || "(?!)", "g");
  const mask = (text: string): string => (table.size > 0 ? text.replace(pattern, (form) => table.get(form)!) : text);

  function heldFrom(text: string, earliest: number): number {
    let start = Math.max(earliest, text.length - (longestFirst[0]?.length ?? 1) + 1);
    while (start < text.length && !holdsBack(text.slice(start))) start++;
    return start;
  }

  function stream(): ReturnType<Masker["stream"]> {
    let held = "";
    return {
      write(piece) {
        const text = held + piece;
        let ready = heldFrom(text, 0);
        for (const { 0: form, index } of table.size > 0 ? text.matchAll(pattern) : []) {
          if (index < ready && index + form.length > ready) ready = heldFrom(text, index + form.length);
        }
        held = text.slice(ready);
        return mask(text.slice(0, ready));
      },
      end() {
        const rest = mask(held);
        held = "";
        return rest;
      },
    };
  }

  return Object.assign(mask, { stream });
}

/** A value as it is, and as programs commonly encode it. */
export function formsOf(value: string): string[] {
  const bytes = Buffer.from(value);
  // Inside longer data, such as a Basic header, a value can start at any of three places in a base64 group. These are
  // the digits that depend on the value alone.
  const base64 = [0, 1, 2].map((before) =>
    Buffer.concat([Buffer.alloc(before), bytes])
      .toString("base64")
      .slice(Math.ceil((before * 4) / 3), Math.floor(((before + bytes.length) * 4) / 3)),
  );
  const [json, inUrl] = [JSON.stringify(value).slice(1, -1), encodeURIComponent(bytes.toString())];
  const encoded = [
    ...value.split("\n").map((line) => line.trim()),
    ...[value, bytes.toString("hex")].flatMap((text) => [text.toLowerCase(), text.toUpperCase()]),
    // A long run of letters and digits is the same however the characters around it are escaped.
    ...(value.match(/[a-z\d]{16,}/gi) ?? []).filter((run) => /\d/.test(run)),
    json,
    json.replaceAll("/", "\\/"),
    inUrl,
    inUrl.replaceAll("%2F", "/"),
    new URLSearchParams({ "": value }).toString().slice(1),
    bytes.toString("base64"),
    ...base64.flatMap((digits) => [digits, digits.replaceAll("+", "-").replaceAll("/", "_")]),
  ];
  const forms = encoded.filter((form) => form.length >= MIN_ENCODED_LENGTH);
  return [...new Set(value.length >= MIN_LENGTH ? [value, ...forms] : forms)];
}
