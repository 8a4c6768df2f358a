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
  const pattern = new RegExp(escaped.join("|"), "g");

  function stream(): { write(piece: string): string; end(piece?: string): string } {
    let held = "";
    /** How much of `held` has already been replaced. */
    let replaced = 0;

    function pass(text: string, ready: number): string {
      let [shown, position] = ["", replaced];
      // Matches may overlap, and each is replaced, so that one form cannot hide the start of another.
      pattern.lastIndex = 0;
      for (let found; table.size > 0 && (found = pattern.exec(text)) && found.index < ready;) {
        const { 0: form, index } = found;
        if (index + form.length > position) shown += text.slice(position, index) + table.get(form);
        position = Math.max(position, index + form.length);
        pattern.lastIndex = index + 1;
      }
      [held, replaced] = [text.slice(ready), Math.max(0, position - ready)];
      return shown + text.slice(position, ready);
    }

    return {
      write(piece) {
        const text = held + piece;
        let ready = Math.max(0, text.length - (longestFirst[0]?.length ?? 1) + 1);
        while (ready < text.length && !holdsBack(text.slice(ready))) ready++;
        return pass(text, ready);
      },
      end: (piece = "") => pass(held + piece, held.length + piece.length),
    };
  }

  return Object.assign((text: string) => stream().end(text), { stream });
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
    ...([value, ...base64].join(" ").match(/[a-z\d]{16,}/gi) ?? []).filter((run) => /\d/.test(run)),
    json,
    json.replaceAll("/", "\\/"),
    inUrl,
    inUrl.replaceAll("%2F", "/"),
    new URLSearchParams({ "": value }).toString().slice(1),
    bytes.toString("base64"),
    ...base64.flatMap((digits) => [
      digits,
      encodeURIComponent(digits),
      digits.replaceAll("/", "\\/"),
      digits.replaceAll("+", "-").replaceAll("/", "_"),
    ]),
  ];
  const forms = encoded.filter((form) => form.length >= MIN_ENCODED_LENGTH);
  return [...new Set(value.length >= MIN_LENGTH ? [value, ...forms] : forms)];
}
