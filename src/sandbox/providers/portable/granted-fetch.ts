import type { SecureFetch } from "just-bash";
import type { Gateway } from "../../egress/egress.ts";
import { MB } from "../../provider.ts";

const MAX_REDIRECTS = 10;
const MAX_BYTES = 100 * MB;

/** A request of the emulator's curl or fetch, which the server makes for it. */
export interface Fetch {
  url: string;
  method: string | undefined;
  headers: Record<string, string>;
  body: string | Uint8Array | undefined;
  followRedirects: boolean;
}

/** Each redirect passes the thread's gateway anew. */
export async function grantedFetch(
  gateway: Gateway,
  asked: Fetch,
  signal: AbortSignal,
  redirects = 0,
): ReturnType<SecureFetch> {
  const { url, method, headers, body } = asked;
  const response = await gateway.fetch(new Request(url, { method, headers, body, signal }));
  const { status, statusText } = response;
  const location = response.headers.get("location");
  if (status >= 300 && status < 400 && location && asked.followRedirects && redirects < MAX_REDIRECTS) {
    await response.body?.cancel();
    const next = new URL(location, url);
    // As in curl, credentials stay with the host that they were meant for.
    const kept = { ...asked, url: next.href, headers: next.origin === new URL(url).origin ? headers : {} };
    return grantedFetch(
      gateway,
      status < 307 ? { ...kept, method: "GET", body: undefined } : kept,
      signal,
      redirects + 1,
    );
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    if ((size += chunk.length) > MAX_BYTES) throw new Error("The response is larger than 100 MB.");
    chunks.push(chunk);
  }
  return { status, statusText, headers: Object.fromEntries(response.headers), body: Buffer.concat(chunks), url };
}
