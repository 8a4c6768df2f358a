import { expect, test } from "vitest";
import { memoryFiles } from "../../src/agent/files/agent-files.ts";
import { skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { call, say, systemOf, toolResults } from "../support/script.ts";

const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, "utf16le");
const [COMPOSED, DECOMPOSED] = ["caf\u00e9", "cafe\u0301"];
const FILES = {
  "docs/le.txt": utf16("one\r\ntea 茶\r\n"),
  "docs/be.txt": utf16("tea 茶").swap16(),
  "docs/mark.txt": Buffer.from("\uFEFFtea 茶"),
  "docs/gbk.txt": Buffer.from([...Buffer.from("tea "), 0xb2, 0xe8]),
  [`${DECOMPOSED}/${DECOMPOSED}.md`]: Buffer.from(`a ${DECOMPOSED}`),
  [`${"a_".repeat(100)}.json`]: Buffer.from("{}"),
  "bare.csv": Buffer.from("tea", "utf16le"),
  "AGENTS.md": utf16("Likes 茶."),
};

/** A server with the same files in a skill and in a user's memory, and a way to make one call of a tool. */
async function start() {
  let next = call("", {});
  const inSkill = Object.entries(FILES).map(([path, content]) => [`s/${path}`, content]);
  const host = await startHost({
    skills: { "s/SKILL.md": skillMd("s"), ...Object.fromEntries(inSkill) },
    script: ({ messages }) => (messages.at(-1)!.role === "tool" ? say("Ok.") : next),
  });
  const memory = memoryFiles(host.service.db, { tenant: "default", user: "ann" }, "", host.service.config.memory);
  await memory.save(Object.entries(FILES).map(([path, after]) => ({ path, after })));
  async function use(name: string, args: object) {
    next = call(name, args);
    await host.chat("Go", { user: "ann" });
    return toolResults(host.model)[0]!;
  }
  return { host, memory, use };
}

const folders = ["/skills/s", "/memories"];

test.each(folders)("in %s, text is read and searched in the encoding that its mark names", async (folder) => {
  const { use } = await start();
  for (const name of ["le", "be", "mark"])
    expect(await use("read_file", { file_path: `${folder}/docs/${name}.txt` })).toMatch(/\ntea 茶/);
  expect(await use("read_file", { file_path: `${folder}/docs/gbk.txt` })).toMatch(/is not UTF-8.*iconv[^]*tea/);
  expect(await use("grep", { pattern: "tea", path: `${folder}/bare.csv` })).toContain("Not searched");
  const grep = (pattern: string) => use("grep", { pattern, path: folder, glob: "docs/*.txt" });
  expect((await grep("tea")).match(/: tea/g)).toHaveLength(4);
  expect(await grep("茶")).toMatch(/be\.txt:\n.*茶[^]*gbk\.txt:\n.*Not searched[^]*le\.txt:\n.*茶[^]*mark\.txt:\n.*茶/);
});

test.each(folders)("in %s, composed and decomposed accents are the same", async (folder) => {
  const { use } = await start();
  for (const name of [COMPOSED, DECOMPOSED]) {
    expect(await use("read_file", { file_path: `${folder}/${name}/${name}.md` })).toContain("a caf");
    expect(await use("ls", { path: `${folder}/${name}` })).toMatch(/\.md \(8 bytes\)$/);
    expect(await use("glob", { pattern: `${name}/${name}.*`, path: folder })).toMatch(/^\/.*\.md$/);
    expect(await use("grep", { pattern: name, path: `${folder}/${name}` })).toContain("1: a caf");
  }
});

test.each(folders)("in %s, a search finds the file or names the cause", async (folder) => {
  const { use } = await start();
  for (const pattern of [
    `${folder}/docs/le.*`,
    `${folder.slice(1)}/**/le.*`,
    `**${folder}/docs/le.*`,
    "/**/docs/le.*",
  ]) {
    expect(await use("glob", { pattern })).toContain(`${folder}/docs/le.txt`);
    expect(await use("grep", { pattern: "one", glob: pattern })).toContain(`${folder}/docs/le.txt`);
  }
  expect(await use("ls", { path: `${folder}/docs/le.txt` })).toContain("le.txt (");
  expect(await use("read_file", { file_path: `${folder}/docs` })).toContain("is a folder");
  expect(await use("read_file", { file_path: `${folder}/Docs\\LE.txt` })).toContain(
    `Did you mean "${folder}/docs/le.txt"`,
  );
  expect(await use("grep", { pattern: "tea", path: `${folder}/dogs` })).toContain("dogs' was not found");
  expect(await use("grep", { pattern: "one\ntea", path: folder })).toContain("no line break");
  expect(await use("glob", { pattern: "!(a)", path: folder })).toContain("not supported");

  const slow = `**/${"*_".repeat(40)}*.csv`;
  expect(await use("glob", { pattern: slow, path: folder })).toContain("No files found");
  expect(await use("grep", { pattern: "{", glob: slow.slice(3), path: folder })).toContain("No matches found");
});

test("a memory keeps its name, encoding and line ends through a change, and reaches the prompt in UTF-16", async () => {
  const { host, memory, use } = await start();
  await use("edit_file", { file_path: "/memories/docs/le.txt", old_string: "one\ntea", new_string: "two\nmore tea" });
  expect(await memory.get("docs/le.txt")).toEqual(utf16("two\r\nmore tea 茶\r\n"));
  expect(systemOf(host.model.requests[0])).toContain("<user_memory>\nLikes 茶.\n");

  const edit = { file_path: "/memories/docs/gbk.txt", old_string: "tea", new_string: "milk" };
  expect(await use("edit_file", edit)).toContain("is not UTF-8");
  expect(await memory.get("docs/gbk.txt")).toEqual(FILES["docs/gbk.txt"]);

  const file_path = `/memories/${COMPOSED}/${COMPOSED}.md`;
  await use("edit_file", { file_path, old_string: COMPOSED, new_string: "bar" });
  expect(String(await memory.get(`${DECOMPOSED}/${DECOMPOSED}.md`))).toBe("a bar");
  await use("write_file", { file_path, content: "new" });
  expect((await memory.files()).size).toBe(8);
  await use("delete", { file_path: `/memories/${COMPOSED}` });
  expect((await memory.files()).size).toBe(7);
});
