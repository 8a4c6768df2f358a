import { MIMEType } from "node:util";
import { Piscina } from "piscina";
import { Agent, fetch, type Response } from "undici";
import { messageOf, SkillhostError } from "../../errors/skillhost-error.ts";
import { guardedLookup } from "../../network/guarded-lookup.ts";
import { mayReach, targetOf } from "../../network/host-rules.ts";
import type { HtmlPage } from "./html-text.ts";
import type { FetchSettings } from "./settings.ts";

const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];
const HEADERS = { "user-agent": "skillhost", accept: "text/markdown, text/html;q=0.9, */*;q=0.8" };

/** Throws if a URL may not be asked for. `from` is the one that redirected to it. */
export type UrlCheck = (url: URL, from: URL | undefined) => void;

/** Gives the whole text of a page. */
export type PageReader = (address: string, check: UrlCheck, cancel?: AbortSignal) => Promise<string>;

interface Parts {
  settings: FetchSettings;
  converter: Piscina<HtmlPage, string>;
}

export function createPageReader(settings: FetchSettings): PageReader {
  // Idle threads end by themselves and do not keep the process alive, so there is nothing to close.
  const converter = new Piscina<HtmlPage, string>({
    filename: new URL("../../../dist/agent/fetch/html-text.js", import.meta.url).href,
    minThreads: 0,
    maxThreads: 4,
    idleTimeout: 30_000,
    recordTiming: false,
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: 512, stackSizeMb: 64 },
  });
  return (address, check, cancel) => readPage({ settings, converter }, address, check, cancel);
}

/** Each hop connects only to an address that was checked. */
async function readPage(parts: Parts, address: string, check: UrlCheck, cancel?: AbortSignal): Promise<string> {
  const { settings } = parts;
  const timeout = AbortSignal.timeout(Math.ceil(settings.timeout_seconds * 1000));
  const signal = AbortSignal.any(cancel ? [cancel, timeout] : [timeout]);
  const rules = { hosts: ["*"], privateHosts: settings.private_hosts };
  try {
    let url = parseUrl(address);
    let from: URL | undefined;
    for (let hop = 0; hop <= MAX_REDIRECTS; hop++) {
      const { host, port } = targetOf(url);
      // The check comes before DNS, which can itself carry data out. A private address gets the lookup's own refusal.
      if (mayReach({ host, port }, rules)) check(url, from);
      const dispatcher = new Agent({ connect: { lookup: await guardedLookup(host, port, rules) } });
      try {
        const response = await fetch(url, { dispatcher, signal, headers: HEADERS, redirect: "manual" });
        const location = REDIRECTS.includes(response.status) && response.headers.get("location");
        if (!location) return await readText(parts, response, url, signal);
        [from, url] = [url, parseUrl(location, url)];
      } finally {
        await dispatcher.destroy();
      }
    }
    throw new Error(`it redirects more than ${MAX_REDIRECTS} times`);
  } catch (error) {
    cancel?.throwIfAborted();
    if (error instanceof SkillhostError) throw error;
    const cause = timeout.aborted
      ? `it took more than ${settings.timeout_seconds} s (tools.fetch.timeout_seconds)`
      : messageOf((error instanceof Error && error.cause) || error);
    throw new SkillhostError(502, "fetch_failed", `Cannot fetch ${address}: ${cause}`);
  }
}

function parseUrl(text: string, base?: URL): URL {
  const url = URL.parse(text, base?.href);
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new SkillhostError(400, "invalid_url", `"${text}" is not a URL that starts with http:// or https://.`);
}

async function readText(
  { settings, converter }: Parts,
  response: Response,
  url: URL,
  signal: AbortSignal,
): Promise<string> {
  const type = new MIMEType(response.headers.get("content-type") ?? "text/plain");
  if (type.type !== "text" && !/(^|[+-])(json|ndjson|xml|yaml|javascript)$/.test(type.subtype)) {
    throw new Error(response.ok ? `it is ${type.essence}, not text` : `HTTP ${response.status}`);
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > settings.max_download_mb * 2 ** 20) {
      throw new Error(`it is larger than ${settings.max_download_mb} MB (tools.fetch.max_download_mb)`);
    }
    chunks.push(chunk);
  }
  const body = new TextDecoder(type.params.get("charset") ?? "utf-8").decode(Buffer.concat(chunks));
  const text = type.subtype.includes("html") ? await converter.run({ html: body, url: url.href }, { signal }) : body;
  if (!response.ok) throw new Error(`HTTP ${response.status} ${text.slice(0, 500)}`.trim());
  return text;
}
