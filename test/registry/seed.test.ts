import { chmodSync, existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { pino } from "pino";
import { describe, expect, test } from "vitest";
import { operator } from "../../src/access/caller.ts";
import type { Registry } from "../../src/registry/registry.ts";
import { reorder } from "../../src/registry/seed/plan-sources.ts";
import { skillMd, tempFolder, writeFiles } from "../support/folders.ts";
import { catalogOf, dumpCatalog, skillFiles, testRegistry, uploadOf } from "../support/registry.ts";

const BROKEN = "---\nname: [\n";
const names = (skills: { name: string }[]) => skills.map(({ name }) => name);
const bodyOf = async (registry: Registry, name: string) =>
  (await (await registry.snapshot({ owner: operator })).open(name))?.body.trim();

describe("seeding a source", () => {
  test("stores every file byte for byte, with its exec bit, at any depth", async () => {
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const text = skillMd("pdf", { body: "a\0b" }).replaceAll("\n", "\r\n");
    const folder = tempFolder({
      "a/b/pdf/SKILL.md": text,
      "a/b/pdf/x.bin": bytes,
      "a/b/pdf/run": "x",
      "a/b/pdf/empty": "",
    });
    chmodSync(join(folder, "a/b/pdf/run"), 0o755);
    const { registry } = await testRegistry();
    const report = await registry.seed({ sources: [folder] });
    expect(report.added).toEqual([{ name: "pdf", version: "1", source: folder }]);
    const skill = (await (await registry.snapshot({ owner: operator })).open("pdf"))!;
    expect(await skill.read("x.bin")).toEqual(bytes);
    expect(await skill.read("empty")).toHaveLength(0);
    expect(String(await skill.read("SKILL.md"))).toBe(text);
    expect(skill.files.filter((file) => file.executable).map((file) => file.path)).toEqual(["run"]);
  });

  test("again changes no row, and neither does a dry run, which reports what the seed then does", async () => {
    const { registry, db, folder } = await testRegistry(skillFiles({ a: "1", b: "1", c: "1" }));
    const before = await dumpCatalog(db);
    expect(names((await registry.seed({ sources: [folder] })).unchanged)).toEqual(["a", "b", "c"]);
    writeFiles(folder, skillFiles({ b: "2", d: "1" }));
    rmSync(join(folder, "c"), { recursive: true });
    const dry = await registry.seed({ sources: [folder], dryRun: true });
    expect(await dumpCatalog(db)).toEqual(before);
    expect(await registry.seed({ sources: [folder] })).toEqual({ ...dry, dry_run: false });
    expect(dry).toMatchObject({
      added: [{ name: "d" }],
      changed: [{ name: "b", version: "2", previous: "1" }],
      unchanged: [{ name: "a" }],
      removed: [{ name: "c" }],
    });
  });

  test("retires a skill that is gone, keeps its versions, and gives it the same number when it returns", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1", b: "1" }));
    rmSync(join(folder, "b"), { recursive: true });
    await registry.seed({ sources: [folder] });
    expect(await catalogOf(registry)).toEqual(["a@1"]);
    expect(await registry.skills.version(operator, "b", "1")).toMatchObject({ origin: { path: "b/SKILL.md" } });
    writeFiles(folder, skillFiles({ b: "1" }));
    await registry.seed({ sources: [folder] });
    expect(await catalogOf(registry)).toEqual(["a@1", "b@1"]);
  });

  test("loads good skills beside a refused one, which keeps its last good version", async () => {
    const { registry, folder } = await testRegistry({ "folder/SKILL.md": skillMd("named"), ...skillFiles({ a: "1" }) });
    writeFiles(folder, { "folder/SKILL.md": BROKEN, ...skillFiles({ a: "2" }) });
    for (const _time of [1, 2]) {
      const report = await registry.seed({ sources: [folder] });
      expect(report.refused).toEqual([{ source: folder, path: "folder/SKILL.md", kept: "named" }]);
      expect(await catalogOf(registry)).toEqual(["a@2", "named@1"]);
    }
  });

  test("that has no skill any more fails, unless that is allowed", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1" }));
    rmSync(join(folder, "a"), { recursive: true });
    await expect(registry.seed({ sources: [folder] })).rejects.toThrow("--allow-empty");
    expect(await catalogOf(registry)).toEqual(["a@1"]);
    await registry.seed({ sources: [folder], allowEmpty: true });
    expect(await catalogOf(registry)).toEqual([]);
  });

  test("that cannot be reached fails the whole seed", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1" }));
    writeFiles(folder, skillFiles({ a: "2" }));
    await expect(registry.seed({ sources: [folder, join(folder, "nowhere")] })).rejects.toThrow("nowhere");
    expect(await catalogOf(registry)).toEqual(["a@1"]);
  });

  test("leaves a rollback alone until the skill changes in the source, even if the bad version is deleted", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1" }));
    writeFiles(folder, skillFiles({ a: "2" }));
    await registry.seed({ sources: [folder] });
    await registry.skills.setDefault(operator, "a");
    await registry.skills.deleteVersion(operator, "a", "2");
    await registry.seed({ sources: [folder] });
    expect(await catalogOf(registry)).toEqual(["a@1"]);
    writeFiles(folder, skillFiles({ a: "3" }));
    await registry.seed({ sources: [folder] });
    expect(await catalogOf(registry)).toEqual(["a@3"]);
  });

  test("stores a skill in another's evals/ as that skill's files alone", async () => {
    const { registry } = await testRegistry({
      ...skillFiles({ a: "", evals: "" }),
      "a/evals/files/b/SKILL.md": skillMd("b"),
    });
    expect(await catalogOf(registry)).toEqual(["a@1", "evals@1"]);
    expect((await registry.skills.open(operator, "a", "1")).files).toHaveLength(2);
  });

  test("does not enable a disabled skill", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1" }));
    await registry.skills.setEnabled(operator, "a", false);
    writeFiles(folder, skillFiles({ a: "2" }));
    await registry.seed({ sources: [folder] });
    expect(await catalogOf(registry)).toEqual([]);
    await registry.skills.setEnabled(operator, "a", true);
    expect(await catalogOf(registry)).toEqual(["a@2"]);
  });

  test("reports a module that does not compile and a tool that nobody provides", async () => {
    const { registry } = await testRegistry({}, { missingTools: (info) => info.allowedTools });
    const more = "module: index.ts\nallowed-tools: crm_lookup";
    const folder = tempFolder({ "a/SKILL.md": skillMd("a", { more }), "a/index.ts": "export const = ;" });
    for (const _time of [1, 2]) {
      const { diagnostics } = await registry.seed({ sources: [folder] });
      expect(diagnostics.map(({ code }) => code)).toEqual(["invalid_module", "missing_tool"]);
    }
    expect(await catalogOf(registry)).toEqual(["a@1"]);
  });

  test("leaves a version that fails the gate unpublished, and publishes it once it passes", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1", same: "1" }));
    writeFiles(folder, { ...skillFiles({ a: "2", b: "1" }), "a/evals/evals.json": "no" });
    const seen: string[] = [];
    const report = await registry.seed({
      sources: [folder],
      async gate(skill, snapshot) {
        const asRun = (await snapshot.open(skill.name))!;
        seen.push(`${asRun.name}@${asRun.version} ${asRun.files.length}/${skill.files.length}`);
        return skill.name === "a" ? String(await skill.read("evals/evals.json")) : undefined;
      },
    });
    expect(seen).toEqual(["a@2 1/2", "b@1 1/1"]);
    expect(report.unpublished).toEqual([{ name: "a", version: "2", source: folder, reason: "no" }]);
    expect(await catalogOf(registry)).toEqual(["a@1", "b@1", "same@1"]);
    await expect(registry.snapshot({ owner: operator, pins: { a: "2" } })).rejects.toThrow("Cannot pin");
    await registry.seed({ sources: [folder], gate: async () => undefined });
    expect(await catalogOf(registry)).toEqual(["a@2", "b@1", "same@1"]);
  });
});

describe("several sources", () => {
  test("the later wins, and what it shadowed comes back without being read again", async () => {
    const [first, second] = [tempFolder(skillFiles({ x: "first" })), tempFolder(skillFiles({ x: "second", y: "" }))];
    const { registry } = await testRegistry();
    const report = await registry.seed({ sources: [first, second] });
    expect(report.shadowed).toEqual([{ name: "x", source: first, by: second }]);
    expect(await catalogOf(registry)).toEqual(["x@1", "y@1"]);
    await registry.seed({ sources: [first] });
    expect(await bodyOf(registry, "x")).toBe("second");
    rmSync(join(second, "x"), { recursive: true });
    rmSync(join(first, "x"), { recursive: true });
    await registry.seed({ sources: [second] });
    expect(await bodyOf(registry, "x")).toBe("first");
  });

  test("an uploaded skill is neither replaced nor retired", async () => {
    const { registry, folder } = await testRegistry(skillFiles({ a: "1", b: "1" }));
    await registry.skills.create(operator, uploadOf("a", "uploaded"));
    writeFiles(folder, skillFiles({ a: "2" }));
    expect((await registry.seed({ sources: [folder] })).shadowed).toEqual([
      { name: "a", source: folder, by: "upload" },
    ]);
    rmSync(join(folder, "a"), { recursive: true });
    await registry.seed({ sources: [folder] });
    expect(await bodyOf(registry, "a")).toBe("uploaded");
  });

  test("a seed orders its own sources, and moves no other among the rest", () => {
    const lists = fc.shuffledSubarray(["a", "b", "c", "d", "e", "f"]);
    const property = fc.property(lists, lists, (stored, given) => {
      const order = reorder(stored, given);
      const others = (ids: string[]) => ids.filter((id) => !given.includes(id));
      expect(order.filter((id) => given.includes(id))).toEqual(given);
      expect(others(order)).toEqual(others(stored));
      expect(reorder(order, given)).toEqual(order);
    });
    fc.assert(property, { seed: 1 });
  });
});

describe("the manifest", () => {
  async function project(manifest: string) {
    const cwd = tempFolder({
      "seed/manifest.yaml": manifest,
      "seed/AGENTS.md": "Be brief.",
      "seed/faq/a.md": "Refunds take a week.",
    });
    writeFiles(join(cwd, "seed/one"), skillFiles({ x: "one", a: "" }));
    writeFiles(join(cwd, "seed/two"), skillFiles({ x: "two", b: "" }));
    const edit = (text: string) => writeFiles(cwd, { "seed/manifest.yaml": text });
    return { cwd, edit, ...(await testRegistry({}, { cwd })) };
  }

  test("retires the skills of a source that has left it, and no others", async () => {
    const { registry, edit } = await project("sources: [./one, ./two]");
    await registry.seed({ sources: [tempFolder(skillFiles({ other: "" }))] });
    await registry.seed();
    edit("sources: [./two, ./one]");
    await registry.seed();
    expect(await bodyOf(registry, "x")).toBe("one");
    edit("sources: [./two]");
    expect(names((await registry.seed()).removed)).toEqual(["a"]);
    expect(await catalogOf(registry)).toEqual(["b@1", "other@1", "x@1"]);
  });

  test("knows a named source after it has moved", async () => {
    const { registry, edit, cwd } = await project("sources: [{ name: team, path: ./one }]");
    await registry.seed();
    renameSync(join(cwd, "seed/one"), join(cwd, "seed/moved"));
    edit("sources: [{ name: team, path: ./moved }]");
    expect(await registry.seed()).toMatchObject({ changed: [], added: [], removed: [] });
  });

  test("leaves a rollback alone when the same files come from the next deploy's folder", async () => {
    const { registry, edit, cwd } = await project("sources: [./one]");
    await registry.seed();
    writeFiles(join(cwd, "seed/one"), skillFiles({ a: "bad" }));
    await registry.seed();
    await registry.skills.setDefault(operator, "a");
    renameSync(join(cwd, "seed/one"), join(cwd, "seed/next"));
    edit("sources: [./next]");
    await registry.seed();
    expect(await bodyOf(registry, "a")).toBe("");
    writeFiles(join(cwd, "seed/next"), skillFiles({ a: "mended" }));
    await registry.seed();
    expect(await bodyOf(registry, "a")).toBe("mended");
  });

  test("may end in .yml, and is refused if its memory is not UTF-8", async () => {
    const memory = Buffer.from("Sois bref, s'il te plaît.", "latin1");
    const cwd = tempFolder({ "seed/manifest.yml": "sources: []\nmemory: AGENTS.md", "seed/AGENTS.md": memory });
    await expect((await testRegistry({}, { cwd })).registry.seed()).rejects.toThrow(/AGENTS\.md: it is not UTF-8/);
  });

  test("stores its memory and knowledge, which a seed of other sources leaves alone", async () => {
    const { registry, edit } = await project("sources: [./one]\nmemory: AGENTS.md\nknowledge: { faq: faq }");
    await registry.seed();
    await registry.seed({ sources: ["seed/two"] });
    const { memory, revision } = await registry.snapshot({ owner: operator });
    expect(memory).toBe("Be brief.");
    const hits = await registry.knowledge.search({ tenant: "acme", collection: "faq", query: "refunds", limit: 1 });
    expect(hits).toMatchObject([{ path: "a.md" }]);
    edit("sources: [./one]");
    await registry.seed();
    expect((await registry.snapshot({ owner: operator })).memory).toBe("");
    expect((await registry.snapshot({ owner: operator, revision })).memory).toBe("Be brief.");
  });

  test("is applied at every start on SQLite, where a lost source keeps its skills, and once on PostgreSQL", async () => {
    const { registry, cwd, env } = await project("sources: [./one, ./two]");
    await registry.start();
    rmSync(join(cwd, "seed/two"), { recursive: true });
    writeFiles(join(cwd, "seed/one"), skillFiles({ a: "2" }));
    const report = await registry.start();
    expect(await catalogOf(registry)).toEqual([env.DATABASE_URL ? "a@1" : "a@2", "b@1", "x@1"]);
    expect(report?.diagnostics.map(({ code }) => code)).toEqual(env.DATABASE_URL ? undefined : ["source_unreachable"]);
  });

  test("when absent lets the bundled skills into an empty store only", async () => {
    const empty = await testRegistry();
    const { added } = (await empty.registry.start())!;
    expect(names(added)).toContain("requirement-analysis");
    expect(existsSync(join(added[0]!.source, added[0]!.name))).toBe(true);
    const used = await testRegistry(skillFiles({ a: "" }));
    await used.registry.start();
    expect(await catalogOf(used.registry)).toEqual(["a@1"]);
  });
});

test("a watched folder's saved, added and deleted skills go live", async () => {
  const { registry } = await testRegistry();
  const folder = tempFolder(skillFiles({ a: "1" }));
  const stop = await registry.watch(folder);
  const becomes = (catalog: string[]) => expect.poll(() => catalogOf(registry), { timeout: 20_000 }).toEqual(catalog);
  try {
    expect(await catalogOf(registry)).toEqual(["a@1"]);
    writeFiles(folder, skillFiles({ a: "2" }));
    await becomes(["a@2"]);
    writeFiles(folder, { "deep/er/b/SKILL.md": skillMd("b") });
    await becomes(["a@2", "b@1"]);
    // As a checkout does.
    rmSync(join(folder, "a"), { recursive: true });
    for (const version of ["3", "4"]) {
      writeFiles(folder, skillFiles({ a: version }));
      await becomes([`a@${version}`, "b@1"]);
    }
    for (const each of ["a", "deep"]) rmSync(join(folder, each), { recursive: true });
    await becomes([]);
  } finally {
    await stop();
  }
});

test("an editor's save makes one version, without its own files, and only new warnings are logged", async () => {
  const logged: string[] = [];
  const log = pino({ level: "warn" }, { write: (line) => logged.push(JSON.parse(line).path) });
  const { registry } = await testRegistry({}, { log });
  const folder = tempFolder({ ...skillFiles({ a: "1" }), "b/SKILL.md": BROKEN });
  const stop = await registry.watch(folder);
  try {
    const first = [...logged];
    expect(first).toContain("b/SKILL.md");
    writeFiles(folder, { "a/.SKILL.md.swp": "unsaved" });
    renameSync(join(folder, "a/SKILL.md"), join(folder, "a/SKILL.md~"));
    writeFiles(folder, skillFiles({ a: "2" }));
    await expect.poll(() => catalogOf(registry), { timeout: 20_000 }).toEqual(["a@2"]);
    expect((await registry.skills.version(operator, "a", "2")).files).toHaveLength(1);
    expect(logged).toEqual(first);
  } finally {
    await stop();
  }
});
