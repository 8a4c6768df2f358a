import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { call, greeter, run, said, say, toolResults } from "../support/script.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

test("bytes go into and out of the workspace unchanged, whatever type the upload claims", async () => {
  const host = await startHost({ skills: greeter });
  const bytes = Uint8Array.from({ length: 70_000 }, (_, index) => index % 256);
  const path = `/v1/threads/t/files/${encodeURIComponent("数据 1")}/a.json`;
  expect((await host.call("PUT", path, bytes, { "content-type": "application/json" })).body).toEqual({
    path: "数据 1/a.json",
    size: 70_000,
  });

  expect((await host.post("/v1/exec", { command: "wc -c < '数据 1/a.json'", thread_id: "t" })).stdout.trim()).toBe(
    "70000",
  );
  const response = await host.send("GET", path);
  expect(response.headers.get("content-disposition")).toMatch(/^attachment/);
  expect(new Uint8Array(await response.arrayBuffer())).toEqual(bytes);
  expect((await host.call("GET", "/v1/threads/t/files/none.txt")).status).toBe(404);
});

test("an upload past the limit is refused with the setting's name", async () => {
  const host = await startHost({ skills: greeter, config: { sandbox: { max_upload_mb: 1 } } });
  const { status, body } = await host.call("PUT", "/v1/threads/t/files/big", new Uint8Array(2 ** 20 + 1));
  expect([status, body.error.message]).toEqual([413, expect.stringContaining("max_upload_mb")]);
});

test("attachments land in the workspace, and an image also reaches the model", async () => {
  const host = await startHost({ skills: greeter, script: [run("cat notes.txt"), say("Seen.")] });
  const attachments = [
    { name: "notes.txt", base64: btoa("buy nails") },
    { name: "photo.png", base64: PNG },
  ];
  expect((await host.chat("Look", { attachments, thread_id: "t" })).files).toEqual([]);
  expect(said(host.model.requests[0], "user")[0]).toContain("/workspace/notes.txt");
  expect(JSON.stringify(host.model.requests[0])).toContain(`data:image/png;base64,${PNG}`);
  expect(toolResults(host.model)[0]).toContain("buy nails");
  expect((await host.get("/v1/threads/t")).messages[0]).toMatchObject({
    content: "Look",
    files: [{ path: "notes.txt" }, { path: "photo.png" }],
  });
});

test("an image that the model refuses does not fail the thread", async () => {
  const host = await startHost({
    skills: greeter,
    script: (request) =>
      JSON.stringify(request).includes("image_url") ? { status: 400, error: "no images" } : say("Fine."),
  });
  expect((await host.chat("Look", { thread_id: "t", attachments: [{ name: "a.png", base64: PNG }] })).text).toBe(
    "Fine.",
  );
  expect((await host.chat("More", { thread_id: "t" })).text).toBe("Fine.");
});

test("an answer lists the files that the run left, and not those that it deleted again", async () => {
  const host = await startHost({
    skills: greeter,
    script: [run("echo a > tmp.txt; echo b > out.txt"), run("rm tmp.txt"), say("Done.")],
  });
  expect((await host.chat("Go")).files).toEqual([{ path: "out.txt", size: 2 }]);
});

test("threads are listed in pages, the most recently used first", async () => {
  const host = await startHost({ skills: greeter, script: () => say("Ok.") });
  for (const thread_id of ["a", "b", "c", "a"]) await host.chat(`About\n${thread_id}`, { thread_id });
  expect(await host.get("/v1/threads?limit=2")).toMatchObject({
    data: [{ id: "a", title: "About a" }, { id: "c" }],
    has_more: true,
  });
  expect(await host.get("/v1/threads?limit=2&after=c")).toMatchObject({ data: [{ id: "b" }], has_more: false });
});

test("deleting a thread stops its run and removes all that was stored for it", async () => {
  const memory = call("write_file", { file_path: "/memories/a.md", content: "x" });
  const host = await startHost({ skills: greeter, script: [memory, run("touch started; sleep 600"), say("New.")] });
  const inline_skills = [{ files: { "SKILL.md": skillMd("mine") } }];
  const { run_id } = await host.chat("Go", { thread_id: "t", background: true, inline_skills });
  await vi.waitFor(async () => expect((await host.get("/v1/threads/t/files")).data).toHaveLength(1), 30_000);

  await host.call("DELETE", "/v1/threads/t");

  expect((await host.call("GET", `/v1/runs/${run_id}`)).status).toBe(404);
  for (const table of ["threads", "runs", "run_log", "agent_files"] as const) {
    expect(await host.service.db.selectFrom(table).selectAll().execute()).toEqual([]);
  }
  expect(
    readdirSync(join(host.env.SKILLHOST_DATA, "sandbox", "copies"), { recursive: true }).filter((path) =>
      path.includes("started"),
    ),
  ).toEqual([]);
  expect((await host.call("POST", "/v1/chat", { message: "Hi", thread_id: "t", skills: ["mine"] })).status).toBe(404);
});

test("threads expire when the operator says so", async () => {
  const host = await startHost({
    skills: greeter,
    config: { runs: { expire_threads_after_days: 1 / 86_400 } },
    script: [say("Ok.")],
  });
  await host.chat("Hi", { thread_id: "t" });
  await vi.waitFor(async () => expect((await host.call("GET", "/v1/threads/t")).status).toBe(404), {
    timeout: 20_000,
    interval: 200,
  });
});

test("runs are listed in pages, with none skipped when they began in the same millisecond", async () => {
  const host = await startHost({ skills: greeter, script: () => say("Ok.") });
  for (const message of ["a", "b", "c"]) await host.chat(message);
  await host.service.db.updateTable("runs").set({ created_at: 1 }).execute();
  const { data: first } = await host.get("/v1/runs?status=completed&limit=2");
  const { data: second } = await host.get(`/v1/runs?status=completed&limit=2&after=${first[1].run_id}`);
  expect(new Set([...first, ...second].map(({ run_id }) => run_id)).size).toBe(3);
  expect(second).toHaveLength(1);
});
