import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import OpenAI, { toFile } from "openai";
import { describe, expect, test } from "vitest";
import { ZipFile } from "yazl";
import { operator } from "../../src/access/caller.ts";
import { readSkillArchive } from "../../src/skills/read-archive.ts";
import { skillSettings } from "../../src/skills/settings.ts";
import { type Files, skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { skillFiles, uploadOf } from "../support/registry.ts";

const sdk = (url: string, apiKey = "none") => new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
const names = (page: { data: { name: string }[] }) => page.data.map(({ name }) => name);

function form(name: string, body = "", more: Files = {}) {
  return Promise.all(uploadOf(name, body, more).map(({ path, content }) => toFile(content, `${name}/${path}`)));
}

async function unzipped(response: Response) {
  const { skill } = await readSkillArchive(Buffer.from(await response.arrayBuffer()), skillSettings.parse({}));
  return skill!;
}

describe("with OpenAI's client", () => {
  test("a skill is created from files, versioned, rolled back, downloaded and deleted", async () => {
    const { skills } = sdk((await startHost({ skills: skillFiles({ other: "" }) })).url);
    const logo = randomBytes(300_000);
    const more = { "assets/标志.png": logo, "scripts/run.sh": "#!/bin/sh\n", empty: "" };
    const created = await skills.create({ files: await form("brand", "one", more) });
    expect(created).toMatchObject({ object: "skill", name: "brand", default_version: "1", latest_version: "1" });
    const skill_id = created.id;

    const second = await skills.versions.create(skill_id, { files: await form("brand", "two") });
    expect(second).toMatchObject({ object: "skill.version", version: "2", skill_id });
    expect(await skills.retrieve("brand")).toMatchObject({ id: skill_id, default_version: "1", latest_version: "2" });
    await skills.versions.create("brand", { files: await form("brand", "three"), default: true });
    expect((await unzipped(await skills.content.retrieve("brand"))).body.trim()).toBe("three");
    expect(await skills.update("brand", { default_version: "1" })).toMatchObject({ default_version: "1" });

    const downloaded = await unzipped(await skills.versions.content.retrieve("1", { skill_id }));
    expect(await skills.versions.retrieve("1", { skill_id })).toMatchObject({ digest: downloaded.digest });
    expect((await downloaded.read("assets/标志.png")).equals(logo)).toBe(true);

    const versions = [];
    for await (const { version } of skills.versions.list(skill_id, { limit: 1 })) versions.push(version);
    expect(versions).toEqual(["3", "2", "1"]);
    await expect(skills.versions.delete("1", { skill_id })).rejects.toMatchObject({ code: "version_in_use" });
    expect(await skills.versions.delete("3", { skill_id })).toMatchObject({ deleted: true, version: "3" });
    expect(await skills.delete("brand")).toEqual({ id: skill_id, object: "skill.deleted", deleted: true });
    await expect(skills.retrieve(skill_id)).rejects.toBeInstanceOf(OpenAI.NotFoundError);
  });

  test("a skill is created from a zip, and keeps its exec bits", async () => {
    const { skills } = sdk((await startHost({ skills: skillFiles({ other: "" }) })).url);
    const zip = new ZipFile();
    zip.addBuffer(Buffer.from(skillMd("zipped")), "zipped/SKILL.md");
    zip.addBuffer(Buffer.from("binary"), "zipped/tool", { mode: 0o100755 });
    zip.end();
    await skills.create({ files: await toFile(await buffer(zip.outputStream), "zipped.zip") });
    const { files } = await unzipped(await skills.content.retrieve("zipped"));
    expect(files).toMatchObject([{ executable: false }, { path: "tool", executable: true }]);
  });

  test("paging gives every skill once, in each order, across scopes", async () => {
    const shared = Array.from({ length: 25 }, (_, at) => `s${String(at).padStart(2, "0")}`);
    const host = await startHost({ skills: skillFiles(Object.fromEntries(shared.map((name) => [name, ""]))) });
    for (const name of ["s10", "own"]) await host.service.registry.skills.create(operator, uploadOf(name), "tenant");
    async function all(query: object) {
      const seen = [];
      for await (const { name } of sdk(host.url).skills.list({ limit: 7, ...query })) seen.push(name);
      return seen;
    }
    const oldestFirst = [...shared.filter((name) => name !== "s10"), "s10", "own"];
    expect(await all({ order: "asc" })).toEqual(oldestFirst);
    expect(await all({})).toEqual(oldestFirst.toReversed());
    expect(await all({ sort: "name" })).toEqual(["own", ...shared]);
    expect(await all({ sort: "name", name: "S2", scope: "shared" })).toEqual(shared.slice(20));
  });

  test("a bad upload is refused with its cause, and stores nothing", async () => {
    const config = { skills: { max_skill_mb: 1, max_skill_files: 3 } };
    const host = await startHost({ skills: skillFiles({ a: "" }), config });
    const { skills } = sdk(host.url);
    const refusals: [Files, number, string][] = [
      [{ "SKILL.md": "---\nname: [\n" }, 400, "SKILL.md"],
      [{ big: randomBytes(2 << 20) }, 413, "skills.max_skill_mb"],
      [{ x: "", y: "", z: "" }, 413, "skills.max_skill_files"],
    ];
    for (const [more, status, cause] of refusals) {
      const refusal = { status, message: expect.stringContaining(cause) };
      await expect(skills.create({ files: await form("b", "", more) })).rejects.toMatchObject(refusal);
    }
    // The client itself refuses to send such a path.
    const body = new FormData();
    for (const path of ["SKILL.md", "../escape"]) body.append("files[]", new Blob([skillMd("b")]), path);
    const escape = await fetch(`${host.url}/v1/skills`, { method: "POST", body });
    expect([escape.status, await escape.text()]).toEqual([400, expect.stringContaining("../escape")]);
    await expect(skills.create({})).rejects.toMatchObject({ status: 400 });
    await expect(skills.create({ files: await toFile(Buffer.from("no"), "a.zip") })).rejects.toMatchObject({
      status: 400,
    });
    await expect(skills.versions.create("a", { files: await form("b") })).rejects.toMatchObject({
      code: "name_mismatch",
    });
    expect(names(await skills.list())).toEqual(["a"]);
    expect((await host.call("GET", "/v1/skills/a%00")).status).toBe(400);
  });
});

test("one file, a diff and diagnostics can be read", async () => {
  const host = await startHost({ skills: { ...skillFiles({ a: "old" }), "a/docs/页 1.html": "<p>", "a/.env": "A=1" } });
  await host.service.registry.skills.create(operator, uploadOf("a", "new", { "x.bin": Buffer.from([0]) }));
  const file = await host.send("GET", "/v1/skills/a/versions/1/files/docs/页 1.html");
  expect([file.headers.get("content-type"), await file.text()]).toEqual(["application/octet-stream", "<p>"]);
  expect((await host.call("GET", "/v1/skills/a/files/docs/页 1.html")).status).toBe(404);
  expect((await host.get("/v1/skills/a/diff?from=1")).files).toEqual([
    { path: "SKILL.md", status: "changed", patch: expect.stringContaining("-old\n+new") },
    { path: "docs/页 1.html", status: "removed", patch: expect.stringContaining("-<p>") },
    { path: "x.bin", status: "added", patch: null },
  ]);
  expect((await host.get("/v1/skills/a/versions/1")).diagnostics).toContainEqual(
    expect.objectContaining({ code: "env_file" }),
  );
});

describe("with keys", () => {
  async function tenants() {
    const host = await startHost({ skills: { ...skillFiles({ shared: "" }), "shared/evals/evals.json": "answers" } });
    async function withKey(tenant: string, role: "chat" | "admin") {
      const { key } = await host.service.access.keys.create(operator, { tenant, role });
      return { ...host.withKey(key), skills: sdk(host.url, key).skills };
    }
    const [admin, chat] = [await withKey("acme", "admin"), await withKey("acme", "chat")];
    return { admin, chat, stranger: await withKey("other", "admin"), registry: host.service.registry };
  }

  test("chat only reads, an admin changes only its tenant's skills, and each change is audited", async () => {
    const { admin, chat, stranger } = await tenants();
    const { id } = await admin.skills.create({ files: await form("own") });
    const changes: [string, string, object?][] = [
      ["POST", "", { default_version: "1" }],
      ["POST", "/disable"],
      ["POST", "/enable"],
      ["POST", "/versions/1/publish"],
      ["POST", "/canary", { version: "1", share: 0.5 }],
      ["POST", "/canary/promote"],
      ["DELETE", "/canary"],
      ["DELETE", "/versions/1"],
      ["DELETE", ""],
    ];
    for (const [method, path, body] of changes) {
      const tries = [chat, stranger].map((who) => who.call(method, `/v1/skills/${id}${path}`, body));
      const answers = await Promise.all([...tries, admin.call(method, `/v1/skills/shared${path}`, body)]);
      expect([path, ...answers.map(({ status }) => status)]).toEqual([path, 403, 404, 403]);
    }
    for (const path of ["", "/content", "/versions", "/versions/1", "/files/SKILL.md", "/diff?from=1"]) {
      const answers = await Promise.all([chat, stranger].map((who) => who.send("GET", `/v1/skills/${id}${path}`)));
      expect([path, ...answers.map(({ status }) => status)]).toEqual([path, 200, 404]);
    }
    const files = await form("shared");
    await expect(chat.skills.create({ files })).rejects.toMatchObject({ status: 403 });
    await expect(admin.skills.create({ files }, { query: { scope: "shared" } })).rejects.toMatchObject({ status: 403 });
    await expect(admin.skills.versions.create("shared", { files })).rejects.toMatchObject({ status: 403 });
    expect(names(await stranger.skills.list())).toEqual(["shared"]);

    await admin.post("/v1/skills/own/disable");
    expect([names(await chat.skills.list()), names(await admin.skills.list())]).toEqual([
      ["shared"],
      ["own", "shared"],
    ]);
    const { data } = await admin.get("/v1/audit?limit=2");
    expect(data).toMatchObject([{ action: "skill.disabled", target: "own" }, { action: "skill.uploaded" }]);
  });

  test("a personal skill is its user's alone", async () => {
    const { admin, chat } = await tenants();
    const { id } = await admin.skills.create({ files: await form("mine") }, { query: { scope: "user", user: "ann" } });
    expect(await chat.get(`/v1/skills/${id}?user=ann`)).toMatchObject({ scope: "user" });
    for (const query of ["?user=bob", ""])
      expect((await chat.call("GET", `/v1/skills/${id}${query}`)).status).toBe(404);
  });

  test("only those who may change a skill find its evals/ in a list, file, download or diff", async () => {
    const { admin, chat, registry } = await tenants();
    const evals = (text: string) => ({ "evals/evals.json": text });
    await registry.skills.create(operator, uploadOf("shared", "", evals("new answers")));
    for (const text of ["old", "new"])
      await registry.skills.create({ ...operator, tenant: "acme" }, uploadOf("own", "", evals(text)), "tenant");
    async function sightings(who: typeof chat, name: string) {
      const seen = [
        await who.get(`/v1/skills/${name}/versions/1`),
        await who.get(`/v1/skills/${name}/diff?from=1`),
        (await unzipped(await who.skills.content.retrieve(name))).files,
      ];
      const file = await who.send("GET", `/v1/skills/${name}/files/evals/evals.json`);
      return [...seen.map((each) => JSON.stringify(each).includes("evals")), file.ok];
    }
    expect(await sightings(chat, "shared")).toEqual([false, false, false, false]);
    expect(await sightings(chat, "own")).toEqual([false, false, false, false]);
    expect(await sightings(admin, "shared")).toEqual([false, false, false, false]);
    expect(await sightings(admin, "own")).toEqual([true, true, true, true]);
  });

  test("an admin sees where its tenant's skills come from, and not the shared ones", async () => {
    const { admin, registry } = await tenants();
    await admin.skills.create({ files: await form("own") });
    const { source } = await registry.skills.get(operator, "shared");
    expect(source).toMatch(/skills$/);
    for (const path of ["", "/shared", "/shared/versions", "/shared/versions/1", "?status=all&scope=shared"])
      expect(JSON.stringify(await admin.get(`/v1/skills${path}`)), path).not.toContain(source);
    expect(await admin.get("/v1/skills/shared/versions/1")).toMatchObject({ origin: null, diagnostics: [] });
    expect(await admin.get("/v1/skills/own/versions/1")).toMatchObject({
      source: "upload",
      origin: { key_id: expect.any(String) },
    });
  });

  test("a draft is listed for its admin alone, who can publish it as a canary and promote it", async () => {
    const { admin, chat, stranger, registry } = await tenants();
    await admin.skills.create({ files: await form("own") });
    await registry.propose({ tenant: "acme", user: "ann" }, uploadOf("own", "better"));
    expect((await admin.get("/v1/skill-drafts")).data).toMatchObject([{ version: "2", origin: { user: "ann" } }]);
    expect((await stranger.get("/v1/skill-drafts")).data).toEqual([]);
    expect((await chat.call("GET", "/v1/skill-drafts")).status).toBe(403);
    expect((await chat.call("GET", "/v1/skills/own/versions/2")).status).toBe(404);
    await expect(admin.skills.update("own", { default_version: "2" })).rejects.toMatchObject({ code: "not_published" });

    await admin.post("/v1/skills/own/versions/2/publish", { default: false });
    const canary = { version: "2", share: 0.25 };
    expect(await admin.post("/v1/skills/own/canary", canary)).toMatchObject({ default_version: "1", canary });
    expect(await admin.post("/v1/skills/own/canary/promote")).toMatchObject({ default_version: "2", canary: null });
  });
});
