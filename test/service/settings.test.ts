import fc from "fast-check";
import { expect, test } from "vitest";
import { loadSettings } from "../../src/service/settings.ts";
import { type Files, tempFolder, writeFiles } from "../support/folders.ts";

const settingsOf = (files: Files) => loadSettings({ env: {}, cwd: tempFolder(files) });
const configOf = async (text: string) => (await settingsOf({ "skillhost.yaml": text })).config;
const utf16 = (text: string) => Buffer.from(text, "utf16le");

test.each<[string, string | Buffer, RegExp]>([
  ["PowerShell's >", utf16("\uFEFFA_KEY=secret\r\n"), /\.env is in UTF-16.*UTF-8/],
  ["PowerShell's >>", Buffer.concat([Buffer.from("PORT=1\n"), utf16("A_KEY=secret\r\n")]), /\.env is in UTF-16/],
  ["cmd's echo", '"A_KEY=secret" \r\n', /\.env:1: The line does not set A_KEY/],
  ["cmd's set", "PORT=1\r\nset A_KEY=secret", /\.env:2: The line does not set A_KEY/],
  ["PowerShell's syntax", '$env:A_KEY = "secret"', /:1: The line does not set A_KEY/],
  ["a full-width equals sign", "A_KEY=\nA_KEY＝secret", /:2: The line does not set A_KEY/],
  ["a word processor", "A_KEY=“secret”", /:1: A_KEY is in curly quotes/],
  ["Windows-1252", Buffer.from("A_KEY=secreté", "latin1"), /:1: A_KEY is not UTF-8/],
  ["a # in a password", "DATABASE_URL=postgres://u:secret#1@h/d", /:1: DATABASE_URL would end at its #/],
])("a .env from %s is refused by name, and no value is shown", async (_from, content, message) => {
  const error = await settingsOf({ ".env": content }).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("secret");
});

test.each<Files[string]>([
  "\uFEFFA_KEY=x\r\n",
  "export A_KEY = 'x' # why",
  "A_KEY=\u00A0x\u00A0",
  Buffer.from("# clé\nA_KEY=x", "latin1"),
  'A_PEM="one\nB_LINE two\nC_LINE three"\nA_KEY=x\nPASSED_ON\nA_COLOUR=#fff\n// OLD_KEY=y\nsource more.sh',
])("the .env %j is read", async (content) => {
  expect((await settingsOf({ ".env": content })).env.A_KEY).toBe("x");
});

test("a folder named .env is no settings file", async () => {
  expect((await settingsOf({ ".env/pyvenv.cfg": "" })).env).toEqual({});
});

test("any value in quotes is read as it is", async () => {
  const cwd = tempFolder();
  const value = fc
    .string({ unit: fc.constantFrom(...'aZ_09 #=$\\"é中\n'.split("")), minLength: 1 })
    .filter((text) => !text.endsWith("\\"));
  const property = fc.asyncProperty(value, async (text) => {
    writeFiles(cwd, { ".env": `A_KEY='${text}'\n` });
    expect((await loadSettings({ env: {}, cwd })).env.A_KEY).toBe(text);
  });
  await fc.assert(property, { seed: 1 });
});

test.each([
  ["agents:\n  default:\n  support:", "agents: { default: {}, support: {} }"],
  ["agents:\npolicy:\n  deny:\nruns:\nextensions:\ntools:\n  mcp:", ""],
  ["agents:\n  a:\n    model:\n    prompt:\n    subagents:", "agents: { a: {} }"],
  ["runs:\n  expire_threads_after_days:\nhttp:\n  public_url: ''", ""],
  ["policy:\n  deny:\n    - Bash(git\u00A0push:*)\u00A0", "policy: { deny: [Bash(git push:*)] }"],
  ["agents:\n  a:\n    model: openai:x\u00A0", "agents: { a: { model: openai:x } }"],
])("the configuration %j means what it plainly says", async (typed, clean) => {
  expect(await configOf(typed)).toEqual(await configOf(clean));
});

test("a prompt keeps its no-break spaces", async () => {
  const { agents } = await configOf(
    "agents:\n  a:\n    prompt: Note:\u00A0ça\u00A0!\n  b:\n    prompt: |\n      Note:\u00A0x",
  );
  expect([agents.a!.prompt, agents.b!.prompt]).toEqual(["Note:\u00A0ça\u00A0!", "Note:\u00A0x\n"]);
});

test.each([
  ["agents:\n  default:\n    prompt:\u00A0Be kind.", /:3: .*non-breaking/],
  ["agents:\u00A0\n  default: {}", /:1: .*non-breaking/],
  ["agents:\n  default:\u00A0", /:2: .*non-breaking/],
  ["agents:\n\u00A0\u00A0default: {}", /:2: .*non-breaking/],
  ["policy:\n  deny:\n    -\u00A0fetch_url", /:3: .*non-breaking/],
  ["runs:\n  max_running：5", /:2: .*full-width colon/],
  ["policy:\n  deny: [“fetch_url”]", /:2: .*curly quotes/],
  ["runs:\n  max_running: 1,000", /:2: runs.max_running: Expected a number/],
  ["tools:\n  mcp:\n    a:\n      command: a\n      args: [8080]", /:5: .*in quotes/],
  ["tools:\n  mcp:\n    a:\n      command: a\n      tenants:", /:5: .*tenants: It has no value.*\[\] for none/],
  ["agents:\n  a:\n    tools:", /:3: .*tools: It has no value/],
  ["tools:\n  mcp:\n    a:", /:3: .*either command or url/],
])("the configuration %j is refused with its line and cause", async (text, message) => {
  await expect(configOf(text)).rejects.toThrow(message);
});
