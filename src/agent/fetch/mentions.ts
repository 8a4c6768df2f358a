/** Brackets belong to a URL only in pairs, as in /wiki/Tea_(meal), and full-width punctuation never does. */
const URL_TEXT =
  /https?:\/\/(?:[^\s<>"`\\()[\]\u3000-\u303f\uff00-\uffef]|\([^\s<>"()]{0,200}\)|\[[^\s<>"[\]]{0,200}\]){1,4000}/gi;

/** A dotted name or `localhost`, with its port. It is no part of a path, an e-mail address or a function call. */
const NAME =
  /(?:(?<=https?:\/\/)|(?<![\w./\\@\u00c0-\u036f-]))(localhost|(?:[a-z\d-]{1,63}\.){1,10}[a-z\d-]{1,63})(:\d{1,5})?(?![\w(@-]|\.\w)/gi;

/** Names such as README.md and subprocess.run are valid domains too, so only these endings make a bare name a host. */
const USUAL_HOST =
  /^(localhost$|www\.|(\d+\.){3}\d+$)|\.(com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|site|online|tech|cloud|blog|news|wiki|(?!ac|am|cc|id|md|mk|ml|pl|pm|ps|py|rs|sc|sh|so|tf)[a-z]{2})$/i;

/** One spelling for each URL, without the fragment, which is never sent. */
export function urlKey(url: URL): string {
  return url.origin + url.pathname + url.search;
}

/** One spelling for each host and port. A site is the same with and without `www.`. */
export function hostKey({ hostname, port }: URL): string {
  return hostname.replace(/^www\.(?=.+\.)|\.$/g, "") + (port && `:${port}`);
}

/** The URLs that stand in prose, Markdown, JSON or XML, each as its key. */
export function urlsIn(text: string): string[] {
  const plain = text.replaceAll("\\/", "/").replace(/&amp;|\\u0026/g, "&");
  // Punctuation at the end may be the URL's or the sentence's.
  const written = (plain.match(URL_TEXT) ?? []).flatMap((url) => [url, url.replace(/[.,;:!?'*_]{1,5}$/, "")]);
  return [...new Set([...new Set(written)].flatMap(keyOf))];
}

/** The URLs in what a person wrote, and the front page of each host that it names without a scheme. */
export function addressesIn(text: string): string[] {
  const pages = [...text.matchAll(NAME)]
    .filter(({ 0: all, 1: name = "", index }) => USUAL_HOST.test(name) || text[index + all.length] === "/")
    .flatMap(([host]) => keyOf(`https://${host}`));
  return [...new Set([...urlsIn(text), ...pages])];
}

function keyOf(text: string): string[] {
  const url = URL.parse(text);
  return url ? [urlKey(url)] : [];
}
