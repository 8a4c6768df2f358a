import { join } from "node:path";
import { expect, test } from "vitest";
import { readManifest } from "../../src/skills/sources/manifest.ts";
import { parseSource } from "../../src/skills/sources/parse-source.ts";
import { tempFolder } from "../support/folders.ts";

const git = "https://github.com/acme/drinks";
const manifest = (text: string) => readManifest(join(tempFolder({ "manifest.yaml": text }), "manifest.yaml"));

test.each([
  ["acme/drinks", { git }],
  ["acme/drinks/skills/tea@v1", { git, subfolder: "skills/tea", ref: "v1" }],
  [`${git}/tree/main/skills`, { git, ref: "main", subfolder: "skills" }],
  [`${git}/blob/main/skills/tea/SKILL.md`, { git, ref: "main", subfolder: "skills/tea" }],
  ["https://gitlab.example/a/b/c/-/tree/v2", { git: "https://gitlab.example/a/b/c", ref: "v2" }],
  ["git@example.com:a/b.git#v1:skills", { git: "git@example.com:a/b.git", ref: "v1", subfolder: "skills" }],
  [`${git}/archive/main.zip`, { url: `${git}/archive/main.zip` }],
  ["https://example.com", { url: "https://example.com" }],
])("%s is understood", (text, spec) => {
  expect(parseSource(text, tempFolder())).toEqual(spec);
});

test("a mistyped path in a folder that exists is never taken for a repository", () => {
  const base = tempFolder({ "skills/a": "" });
  for (const path of ["skills/tae", "./gone/tea", "gone/tea.zip"]) {
    expect(parseSource(path, base)).toEqual({ path: join(base, path) });
  }
});

test("a manifest's paths start from its folder, and Windows line ends and slashes do no harm", async () => {
  const text =
    "\uFEFFsources:\r\n  - .\\skills\r\n  - { git: acme/drinks, include: tea }\r\nknowledge: { faq: ../faq }\r\n";
  const base = tempFolder({ "seed/manifest.yaml": text });
  expect(await readManifest(join(base, "seed/manifest.yaml"))).toEqual({
    sources: [{ path: join(base, "seed/skills") }, { git, include: ["tea"] }],
    knowledge: { faq: join(base, "faq") },
  });
});

test.each(["", ' ""'])("a key whose value is %j is as good as left out", async (blank) => {
  const keys = ["prefix", "ref", "subfolder", "name", "token_variable"].map((key) => `    ${key}:${blank}\n`).join("");
  const text = `sources:\n  - git: acme/drinks\n${keys}    exclude:\nmemory:${blank}\nknowledge:`;
  expect(await manifest(text)).toEqual({ sources: [{ git }], knowledge: {} });
});

test.each([
  ["sources:", /:1: sources: Expected a list/],
  ["sources: []\nknowledge:\n  faq:", /:3: knowledge.faq: It has no value/],
  ["sources:\n  - path:\u00A0a", /:2: .*non-breaking/],
  ["", /:1: sources: Expected a list/],
  ["sources:\n  - path: a\n    prefx: b", /:3: .*prefx/],
  ["sources:\n  - git: a/b\n    ref: 1.10", /:3: .*in quotes/],
  ["sources:\n  - git: a/b\n    token_variable: ghp_secret", /:3: .*not the token itself$/],
  ["sources:\n  - ./a\n  - ./a/", /:3: .*listed twice/],
  ["sources:\n  - { path: a, git: a/b }", /:2: .*exactly one/],
  ["sources:\n  - name:\u00A0a\n    path: a", /:2: .*non-breaking/],
  ["```yaml\nsources: []\n```", /:1: .*code fence/],
])("the manifest %j is refused with its line and cause", async (text, message) => {
  await expect(manifest(text)).rejects.toThrow(message);
});
