import { expect, test } from "vitest";
import { startHost } from "../support/host.ts";
import { call, gate, greeter, run, said, say, toolResults } from "../support/script.ts";
import { listen } from "../toolbox/listen.ts";

const together = (...replies: ReturnType<typeof call>[]) => ({ calls: replies.flatMap(({ calls }) => calls) });
const write = call("write_file", { file_path: "a.txt", content: "precious" });
const archive = "sleep 0.3; tar czf a.tgz a.txt";
const remove = call("delete", { file_path: "a.txt" });
const unpack = run("tar xzOf a.tgz; ls");
const task = (description: string) => call("task", { subagent_type: "general-purpose", description });

test.each([
  ["a reply", [together(write, run(archive), remove, unpack)]],
  ["a subagent", [together(write, task("Archive"), remove, unpack), run(archive), say("Archived.")]],
  [
    "code",
    [
      together(
        write,
        call("eval", {
          code: `await Promise.all([tools.execute({ command: "${archive}" }), tools.delete({ file_path: "a.txt" })])`,
        }),
        unpack,
      ),
    ],
  ],
])("a file is archived before it is deleted, by %s", async (_who, replies) => {
  const host = await startHost({ skills: greeter, script: [...replies, say("Done.")] });
  await host.chat("Go");
  expect(toolResults(host.model).at(-1)).toMatch(/^preciousa\.tgz\n/);
});

test("a read sees the command before it, and not the one after", async () => {
  const read = call("read_file", { file_path: "a.txt" });
  const script = [together(run("sleep 0.3; echo one > a.txt"), read, run("echo two > a.txt"), read), say("Done.")];
  const host = await startHost({ skills: greeter, script });
  await host.chat("Go");
  expect(toolResults(host.model).join()).toMatch(/one[^]*two/);
});

test("calls that wait for approval hold back those after them, and are asked for together", async () => {
  const host = await startHost({
    skills: greeter,
    config: { policy: { require_approval: ["Bash(tar:*)"] } },
    script: [together(write, run(archive), remove, unpack), say("Done.")],
  });
  const { run_id, approvals, files } = await host.chat("Go");
  expect([approvals.length, files]).toEqual([2, [{ path: "a.txt", size: 8 }]]);
  await host.post(`/v1/runs/${run_id}/decisions`, { decisions: [{ type: "approve" }] });
  expect(toolResults(host.model).at(-1)).toMatch(/^preciousa\.tgz\n/);
});

test("reads overlap, and so do subagents, whose edits of one file are all kept", async () => {
  const meeting = (count: number) => {
    const { open, opened } = gate();
    return () => (--count === 0 && open(), opened);
  };
  const [reads, subagents] = [meeting(2), meeting(2)];
  const site = await listen((_request, response) => void reads().then(() => response.end("Met.")));
  const get = call("fetch_url", { url: site.url });
  const host = await startHost({
    skills: greeter,
    config: { tools: { fetch: { private_hosts: [site.host] } } },
    async script(request) {
      const [asked] = said(request, "user");
      if (request.messages.at(-1)!.role === "tool") return say("Done.");
      if (asked === "Go") return together(get, get, write, task("pre"), task("ous"), run("cat a.txt"));
      await subagents();
      return call("edit_file", { file_path: "a.txt", old_string: asked, new_string: asked!.toUpperCase() });
    },
  });
  await host.chat("Go");
  expect(toolResults(host.model).join()).toMatch(/^Met\.,Met\..*PREciOUS/);
});

test("of a reply with too many calls the first are run, and the model is told of the rest", async () => {
  const many = together(...Array.from({ length: 100 }, () => run("echo x >> log")));
  const host = await startHost({ skills: greeter, config: { turn: { max_calls: 3 } }, script: [many, say("Done.")] });
  expect(await host.chat("Go")).toMatchObject({ status: "completed", files: [{ path: "log", size: 6 }] });
  expect(toolResults(host.model).slice(3)).toEqual(Array(97).fill(expect.stringContaining("may make 3 calls")));
});
