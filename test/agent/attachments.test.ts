import { randomBytes } from "node:crypto";
import fc from "fast-check";
import sharp from "sharp";
import { expect, test } from "vitest";
import { attachmentName, nameApart } from "../../src/agent/attachments.ts";
import { pathProblem } from "../../src/skills/paths.ts";
import { allEvents } from "../support/client.ts";
import { startHost } from "../support/host.ts";
import { call, greeter, said, say, toolResults } from "../support/script.ts";

type Host = Awaited<ReturnType<typeof startHost>>;
const file = (name: string, content: string | Buffer) => ({ name, base64: Buffer.from(content).toString("base64") });
const start = () => startHost({ skills: greeter, script: () => say("Ok.") });

async function workspace(host: Host, thread: string) {
  const paths = (await host.get(`/v1/threads/${thread}/files`)).data.map(({ path }: any) => path);
  const read = async (path: string) =>
    (await host.send("GET", `/v1/threads/${thread}/files/${encodeURI(path)}`)).text();
  return Object.fromEntries(await Promise.all(paths.map(async (path: string) => [await read(path), path])));
}

/** Each sends one message for each list of files, and gives the thread. */
const protocols: Record<string, (host: Host, turns: ReturnType<typeof file>[][]) => Promise<string>> = {
  async chat(host, turns) {
    for (const attachments of turns) await host.chat("Look", { attachments, thread_id: "t" });
    return "t";
  },
  async "Chat Completions"(host, turns) {
    const messages: object[] = [];
    let answer;
    for (const files of turns) {
      const content = files.map(({ name, base64 }) => ({ type: "file", file: { filename: name, file_data: base64 } }));
      messages.push({ role: "user", content });
      answer = await host.post("/v1/chat/completions", { model: "default", messages });
      messages.push(answer.choices[0].message);
    }
    return answer.skillhost.thread_id;
  },
  async "AG-UI"(host, turns) {
    for (const [index, files] of turns.entries()) {
      const content = files.map(({ name, base64 }) => ({
        type: "document",
        source: { type: "data", value: base64, mimeType: "text/plain" },
        metadata: { filename: name },
      }));
      const messages = [{ id: `m${index}`, role: "user", content }];
      await allEvents(await host.send("POST", "/v1/ag-ui", { threadId: "t", runId: `r${index}`, messages }));
    }
    return "t";
  },
};

test.each(Object.keys(protocols))(
  "by %s, files of one name are all kept, and the model gets each path",
  async (name) => {
    const host = await start();
    const turns = [["one", "two"], ["three"], ["one"]].map((texts) => texts.map((text) => file("report.txt", text)));
    const files = await workspace(host, await protocols[name]!(host, turns));
    const apart = expect.stringMatching(/^report-\w{8}\.txt$/);
    expect(files).toEqual({ one: "report.txt", two: apart, three: apart });
    const [first, second, third] = said(host.model.requests.at(-1), "user");
    expect(first).toMatch(new RegExp(`/workspace/report.txt\n/workspace/${files.two}`));
    expect(second).toContain(`/workspace/${files.three} (sent as report.txt, but another file has that name)`);
    expect(third).toContain("<attached_files>\n/workspace/report.txt\n<");
  },
);

test.each(Object.keys(protocols))("by %s, names from Windows and macOS are stored as they are typed", async (name) => {
  const host = await start();
  const names = [
    "\u202aC:\\Users\\Ann\\a.txt",
    "\\\\server\\share\\b.txt",
    "cafe\u0301.txt",
    "Shot at 9.41\u202fAM.txt",
  ];
  const thread = await protocols[name]!(host, [names.map((each, index) => file(each, `${index}`))]);
  expect(Object.values(await workspace(host, thread))).toEqual([
    "a.txt",
    "b.txt",
    "caf\u00e9.txt",
    "Shot at 9.41 AM.txt",
  ]);
});

test("an attachment takes the place of no folder, of no file on its way, and of no name in another case", async () => {
  const host = await start();
  const attachments = ["data\\a.tar.gz", "data", "DATA/A.tar.gz", "data/a.tar.gz/b"].map((name, n) =>
    file(name, `${n}`),
  );
  await host.chat("Look", { attachments, thread_id: "t" });
  expect(Object.values(await workspace(host, "t")).join(" ")).toMatch(
    /^data\/a\.tar\.gz data-\w{8} DATA\/A-\w{8}\.tar\.gz data\/a-\w{8}\.tar\.gz\/b$/,
  );
  for (const name of ["..\\a", "/etc/a"])
    expect((await host.call("POST", "/v1/chat", { message: "Look", attachments: [file(name, "")] })).status).toBe(400);
});

test("a valid name stays valid when it is set apart, and tidying a name twice changes nothing", () => {
  const unit = fc.constantFrom("a", ".", "/", "\\", "e\u0301", "😀".repeat(20), ".tar.gz", "\u202a", " ", "c:");
  fc.assert(
    fc.property(fc.string({ unit }), (given) => {
      const name = attachmentName(given);
      fc.pre(!pathProblem(name));
      expect(attachmentName(name)).toBe(name);
      expect(pathProblem(nameApart(name, Buffer.from("x")))).toBeUndefined();
    }),
    { seed: 1, numRuns: 500 },
  );
});

const noise = (width: number, height: number) =>
  sharp(randomBytes(width * height * 3), { raw: { width, height, channels: 3 } });
const plain = (width: number, height: number) => sharp({ create: { width, height, channels: 4, background: "#f008" } });
const imagesIn = (request: any): string[] => JSON.stringify(request.messages).match(/data:image[^"]+/g) ?? [];

async function describe(url: string) {
  const { format, width, height } = await sharp(Buffer.from(url.split(",")[1]!, "base64")).metadata();
  expect(url).toContain(`image/${format};`);
  return `${format} ${width}x${height}`;
}

test("images reach the model scaled, upright and under their true type, and the files stay as they were", async () => {
  const photo = await noise(2400, 1800).jpeg({ quality: 95 }).withMetadata({ orientation: 6 }).toBuffer();
  const attachments = [
    file("photo.jpg", photo),
    file("chart.png", await plain(3136, 1000).png().toBuffer()),
    file("wrong.png", await plain(10, 10).jpeg().toBuffer()),
    file("grey.png", await plain(2000, 20).toColourspace("grey16").png().toBuffer()),
  ];
  const host = await startHost({
    skills: greeter,
    script: [call("read_file", { file_path: "photo.jpg" }), say("Ok.")],
  });
  await host.chat("Look", { attachments, thread_id: "t" });
  expect(photo.length).toBeGreaterThan(3_750_000);
  expect(await Promise.all(imagesIn(host.model.requests[1]).map(describe))).toEqual([
    "jpeg 1176x1568",
    "png 1568x500",
    "jpeg 10x10",
    "png 1568x16",
    "jpeg 1176x1568",
  ]);
  expect(toolResults(host.model)[0]).toContain("/workspace/photo.jpg has 1800x2400 pixels, and is shown at 1176x1568");
  const stored = await host.send("GET", "/v1/threads/t/files/photo.jpg");
  expect(photo.equals(Buffer.from(await stored.arrayBuffer()))).toBe(true);
});

test("a broken image is named with the cause, and does not keep the others from the model", async () => {
  const good = await noise(50, 50).png().toBuffer();
  const attachments = [file("page.png", "<svg/>"), file("half.png", good.subarray(0, 2000)), file("good.png", good)];
  const host = await start();
  await host.chat("Look", { attachments });
  const [request] = host.model.requests;
  expect(imagesIn(request)).toEqual([`data:image/png;base64,${good.toString("base64")}`]);
  expect(said(request, "user")[0]).toMatch(/page\.png cannot be shown: it is not a PNG[^]*half\.png cannot be shown/);
});

test("old images leave the request in rare large steps, and between those it only grows", async () => {
  const host = await start();
  for (let n = 1; n <= 40; n++)
    await host.chat("Look", { thread_id: "t", attachments: [file(`${n}.png`, await plain(n, 1).png().toBuffer())] });
  const { requests } = host.model;
  const texts = requests.map(({ messages }) => JSON.stringify(messages).slice(0, -1));
  const rebuilt = texts.flatMap((text, index) => (index > 0 && !text.startsWith(texts[index - 1]!) ? [index + 1] : []));
  expect(rebuilt).toEqual([21, 37]);
  expect(await Promise.all(imagesIn(requests[20]).map(describe))).toEqual(
    [17, 18, 19, 20, 21].map((n) => `png ${n}x1`),
  );
  expect(said(requests[20], "user")[0]).toContain(
    "/workspace/1.png is left out here to save room. To see it, use read_file.",
  );
});
