import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { readEvals } from "../../src/evals/eval-files.ts";
import { parseJsonFile } from "../../src/evals/json-file.ts";

const read = (name: string, content: string | Buffer) =>
  readEvals({ files: [{ path: `evals/${name}.json` }], read: async () => Buffer.from(content) } as any);

test.each<[string, string | Buffer, RegExp]>([
  ["evals", '{\r\n"evals": [\r\n{ "prompt": "a" },\r\n\r\n]\r\n}', /^evals\/evals.json:3: .*trailing comma/],
  ["triggers", '[\n{ "query": "a",\n"should_trigger": true, }]', /^evals\/triggers.json:3: .*trailing comma/],
  ["triggers", '[\n{ "query": "a"\n"should_trigger": true }]', /:3: .*comma expected/],
  ["triggers", "[\n// soon\n]", /:2: .*a comment/],
  ["triggers", "```json\n[]\n```", /:1: .*code fence/],
  ["triggers", "[\n{ “query”: “a” }]", /:2: .*curly quotes/],
  ["triggers", '[\n{ "query":\u00A0"a" }]', /:2: .*non-breaking/],
  ["evals", '{ "evals": [\n{ "files": ["evals\\a.txt"] }] }', /:2: .*backslash/],
  ["triggers", '[\n{ "query": "a",\n"should_trigger": "yes" }]', /:3: \[0\].should_trigger: /],
  ["triggers", '[\n\n{ "should_trigger": true }]', /:3: \[0\].query: /],
  ["evals", " \n", /the file is empty/],
  ["evals", Buffer.from("\uFEFF{}", "utf16le"), /evals.json is not UTF-8/],
])("%s.json as %j is refused with its line and cause", async (name, content, message) => {
  await expect(read(name, content)).rejects.toThrow(message);
});

test("a text gives what JSON.parse gives, or a line where that fails", () => {
  const damaged = fc
    .tuple(fc.json(), fc.nat(), fc.constantFrom("", ",", '"', "\\", "\t", "\u00A0", "\f", "0", "-", "]", "/"))
    .map(([json, at, extra]) =>
      (json.slice(0, at % json.length) + extra + json.slice(at % json.length)).toWellFormed(),
    );
  const property = fc.property(damaged, (text) => {
    const parse = () => parseJsonFile("a.json", Buffer.from(text), z.unknown());
    let expected;
    try {
      expected = JSON.parse(text);
    } catch {
      expect(parse).toThrow(/^a\.json:\d+: invalid JSON/);
      return;
    }
    expect(parse()).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
