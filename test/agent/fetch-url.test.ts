import { gzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { createPageReader } from "../../src/agent/fetch/page-reader.ts";
import { fetchSettings } from "../../src/agent/fetch/settings.ts";
import { toolCaller } from "../bundled/bundled.ts";
import { greeter } from "../support/script.ts";
import { listen } from "../toolbox/listen.ts";

function fetcher(settings: object = {}, signal?: AbortSignal) {
  const read = createPageReader(fetchSettings.parse(settings));
  return (url: string) => read(url, () => {}, signal);
}

async function page(body: string | Buffer, headers: Record<string, string>, settings = {}, status = 200) {
  const { url, host } = await listen((_request, response) => response.writeHead(status, headers).end(body));
  return { url, read: () => fetcher({ private_hosts: [host], ...settings })(`${url}/docs/a`) };
}

test("a page comes back as readable text, with whole links and no scripts", async () => {
  const { url, read } = await page(
    `<html><head><style>p{}</style></head><body><h1>Tea &amp; 茶</h1><script>run()</script>
     <p>See <a href="b">more</a>.</p><table><tr><td>1</td><td>2</td></tr><tr><td>3</td></tr></table><pre>a\n  b</pre></body></html>`,
    { "content-type": "text/html" },
  );
  expect(await read()).toBe(`Tea & 茶\n\nSee more [${url}/docs/b].\n\n1 | 2 | \n3 | \n\na\n  b`);
});

test("JSON, compressed answers and a declared charset are read as they are", async () => {
  const json = await page(gzipSync('{"a":"<b>"}'), { "content-type": "application/json", "content-encoding": "gzip" });
  expect(await json.read()).toBe('{"a":"<b>"}');
  expect(await (await page(Buffer.from([0xb2, 0xe8]), { "content-type": "text/plain; charset=GBK" })).read()).toBe(
    "茶",
  );
});

test("a long page is cut, and the offset that it gives leads to the rest", async () => {
  const { url, host } = await listen((_request, response) => response.end(`${"a".repeat(99)}😀end`));
  const config = { tools: { fetch: { private_hosts: [host], max_characters: 100 } } };
  const { call } = await toolCaller({ skills: greeter, config });
  const read = (offset?: number) => call("greeter", "fetch_url", { url, offset });
  const [first, note] = (await read()).split("\n");
  expect(first! + (await read(Number(/offset (\d+)/.exec(note!)![1])))).toBe(`${"a".repeat(99)}😀end`);
});

test("a download past the limit is refused, counted after decompression", async () => {
  const { read } = await page(gzipSync("a".repeat(2 ** 21)), { "content-encoding": "gzip" }, { max_download_mb: 1 });
  await expect(read()).rejects.toThrow("tools.fetch.max_download_mb");
});

test("an error status, a binary file and a wrong URL are each named", async () => {
  await expect((await page("Gone away", {}, {}, 404)).read()).rejects.toThrow("HTTP 404 Gone away");
  await expect((await page("", { "content-type": "image/png" })).read()).rejects.toThrow("image/png, not text");
  await expect(fetcher()("file:///notes.txt")).rejects.toThrow("http:// or https://");
  await expect(fetcher()("no url")).rejects.toThrow("http:// or https://");
});

test("loopback is refused before any request, however it is spelt", async () => {
  const handler = vi.fn();
  const { port } = new URL((await listen(handler)).url);
  for (const host of ["127.0.0.1", "localhost", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]"]) {
    await expect(fetcher()(`http://${host}:${port}/`)).rejects.toMatchObject({ code: "host_refused" });
  }
  expect(handler).not.toHaveBeenCalled();
});

test("each redirect is checked, and a loop of them ends", async () => {
  const handler = vi.fn((_request, response) => response.end("inner"));
  const inner = await listen(handler);
  const outer = await listen((request, response) =>
    response.writeHead(302, { location: request.url === "/loop" ? "/loop" : inner.url }).end(),
  );
  const read = fetcher({ private_hosts: [outer.host] });
  await expect(read(outer.url)).rejects.toMatchObject({ code: "host_refused" });
  expect(handler).not.toHaveBeenCalled();
  await expect(read(`${outer.url}/loop`)).rejects.toThrow("redirects more than");
  expect(await fetcher({ private_hosts: [outer.host, inner.host] })(outer.url)).toBe("inner");
});

test("a page that never ends meets the time limit, or a cancel", async () => {
  const cancel = new AbortController();
  const { url, host } = await listen((request, response) => {
    response.write("a");
    if (request.url === "/cancel") cancel.abort(new Error("cancelled"));
  });
  await expect(fetcher({ private_hosts: [host], timeout_seconds: 0.2 })(url)).rejects.toThrow(
    "tools.fetch.timeout_seconds",
  );
  await expect(fetcher({ private_hosts: [host] }, cancel.signal)(`${url}/cancel`)).rejects.toThrow(/^cancelled$/);
});
