import { expect, onTestFinished, test, vi } from "vitest";
import { operator } from "../../src/access/caller.ts";
import { skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { skillFiles, testRegistry, uploadOf } from "../support/registry.ts";
import { call, say, toolResults } from "../support/script.ts";

const skills = skillFiles({ other: "" });

test("a run that waits for days keeps the skills that were deleted meanwhile, the pinned one too, and no later one", async () => {
  const read = (name: string) => ({ name: "read_file", args: { file_path: `/skills/${name}/notes.md` } });
  const host = await startHost({
    skills,
    config: { policy: { require_approval: ["ls"] } },
    script: [call("ls", { path: "/skills" }), { calls: [read("plain"), read("pinned")] }, say("Done.")],
  });
  const { registry } = host.service;
  for (const [name, notes] of [
    ["plain", "plain notes"],
    ["pinned", "first notes"],
    ["pinned", "second notes"],
  ] as const) {
    await registry.skills.create(operator, uploadOf(name, "", { "notes.md": notes }));
  }
  const { run_id, status } = await host.chat("Go.", { skills: ["pinned@1"] });
  expect(status).toBe("waiting");
  for (const name of ["plain", "pinned"]) await registry.skills.delete(operator, name);
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 72 * 3_600_000 });
  onTestFinished(() => void vi.useRealTimers());
  await registry.skills.create(operator, uploadOf("later", "", { "notes.md": "later notes" }));
  await registry.skills.delete(operator, "later");
  vi.setSystemTime(Date.now() + 48 * 3_600_000);
  expect(await registry.collect()).toEqual({ contents: 1, blobs: 2 });

  await host.post(`/v1/runs/${run_id}/decisions`, { decisions: [{ type: "approve" }] });
  expect(toolResults(host.model).slice(-2).join()).toMatch(/plain notes[^]*first notes/);
  expect(await registry.collect()).toMatchObject({ contents: 3 });
});

test("what is uploaded for a user is that user's alone, unless a wider scope is asked for", async () => {
  const host = await startHost({ skills });
  async function upload(name: string, query: string) {
    const body = new FormData();
    body.append("files", new Blob([skillMd(name)]), "SKILL.md");
    return (await fetch(`${host.url}/v1/skills?${query}`, { method: "POST", body })).json();
  }
  expect(await upload("diary", "user=ann")).toMatchObject({ scope: "user" });
  expect(await upload("team", "user=ann&scope=tenant")).toMatchObject({ scope: "tenant" });
  for (const [user, status] of [
    ["?user=ann", 200],
    ["?user=bob", 404],
    ["", 404],
  ] as const) {
    expect((await host.call("GET", `/v1/skills/diary${user}`)).status).toBe(status);
    const { data } = await host.post(`/v1/skills/search${user}`, { query: "diary" });
    expect(data).toHaveLength(status === 200 ? 1 : 0);
  }
});

test("a version's diagnostics include the author's lint", async () => {
  const host = await startHost({ skills: skillFiles({ a: "See [the forms](forms.md)." }) });
  const { diagnostics } = await host.get("/v1/skills/a/versions/1");
  expect(diagnostics).toMatchObject([{ code: "broken_link", path: "a/SKILL.md" }]);
});

test("a server indexes what another process has seeded before anyone searches", async () => {
  const host = await startHost({ skills });
  const { db } = await testRegistry(skillFiles({ later: "" }), { env: host.env });
  const indexed = () => db.selectFrom("search_data").select("name").execute();
  await expect.poll(indexed, { timeout: 20_000 }).toContainEqual({ name: "later" });
});
