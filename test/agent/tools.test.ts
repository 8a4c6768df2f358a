import { resolve } from "node:path";
import { expect, test } from "vitest";
import { operator } from "../../src/access/caller.ts";
import { skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { call, greeter, load, run, said, say, systemOf, toolNames, toolResults } from "../support/script.ts";

const containing = (...texts: string[]) => texts.map((text) => expect.stringContaining(text));
const task = (subagent_type: string, description = "Do it") => call("task", { subagent_type, description });
const reader = { "reader/SKILL.md": skillMd("reader", { more: "allowed-tools: Read Task Bash(echo:*) eval" }) };

test("a skill's tool is hidden and refused until the skill is loaded, and then stays for the thread", async () => {
  const analyze = call("analyze_completeness", { requirementText: "作为管理员，我需要能够批量导入用户数据" });
  const host = await startHost({
    script: [
      analyze,
      load("requirement-analysis"),
      say("Loaded."),
      analyze,
      call("analyze_completeness", {}),
      say("Done."),
    ],
  });
  await host.chat("Go", { thread_id: "t" });
  await host.chat("Now", { thread_id: "t" });
  expect(host.model.requests.map((request) => toolNames(request).includes("analyze_completeness"))).toEqual([
    false,
    false,
    true,
    true,
    true,
    true,
  ]);
  const [refused, , result, invalid] = toolResults(host.model);
  expect(refused).toContain("requirement-analysis");
  expect(JSON.parse(result).completenessScore).toBe(33);
  expect(invalid).toContain("requirementText");
});

test("allowed-tools holds for the agent, its subagent and the interpreter alike, and ends with the run", async () => {
  const touch = run("echo ok && touch made");
  const code = 'await tools.execute({ command: "touch made" })';
  const script = [
    load("reader"),
    run("echo allowed"),
    touch,
    call("eval", { code }),
    task("general-purpose"),
    touch,
    say("Refused."),
    say("Done."),
    touch,
    say("Made."),
  ];
  const host = await startHost({ skills: reader, script });
  expect((await host.chat("Go", { thread_id: "t" })).files).toEqual([]);
  expect(toolResults(host.model).slice(1, 4)).toEqual(containing("allowed\n", "echo", "echo"));
  expect(said(host.model.requests[6], "tool")).toEqual(containing("echo"));
  expect((await host.chat("Again", { thread_id: "t" })).files).toMatchObject([{ path: "made" }]);
});

test("code imports a skill's module, keeps variables, reads whole files, and cannot get past an approval", async () => {
  const steps = [
    'const { groupByStatus } = await import("@/skills/order-helpers"); var orders = JSON.parse(await tools.read_file({ file_path: "/workspace/o.json" }))',
    "Object.keys(groupByStatus(orders)).join()",
    'await tools.execute({ command: "touch made" })',
  ];
  const host = await startHost({
    config: { policy: { require_approval: ["execute"] } },
    script: [load("order-helpers"), ...steps.map((code) => call("eval", { code })), say("Done.")],
  });
  const orders = JSON.stringify(
    Array.from({ length: 300 }, (_, id) => ({ id, status: id % 2 ? "paid" : "new" })),
    null,
    1,
  );
  const result = await host.chat("Go", { attachments: [{ name: "o.json", base64: btoa(orders) }] });
  expect(result).toMatchObject({ status: "completed", files: [] });
  expect(toolResults(host.model)).toEqual(containing("groupByStatus(", "", "new,paid", "needs approval"));
});

test("each agent has its own model, prompt, tools and skills", async () => {
  const agents = {
    default: {},
    narrow: { model: "openai:small", prompt: "You are narrow.", tools: ["read_*"], skills: ["read*"] },
  };
  const host = await startHost({
    skills: { ...greeter, ...reader },
    config: { agents },
    script: [run("true"), load("greeter"), say("No.")],
  });
  await host.chat("Go", { agent: "narrow" });
  const [request] = host.model.requests;
  expect([request.model, toolNames(request)]).toEqual(["small", ["read_file", "load_skill"]]);
  expect(systemOf(request)).toMatch(/^You are narrow\./);
  expect(systemOf(request)).not.toContain("greeter");
  expect(toolResults(host.model)).toEqual(containing("may not call execute", "no skill"));
});

test("a custom subagent and its parent cannot list, read, import or execute each other's skills", async () => {
  const skill = (name: string) => ({
    [`${name}/SKILL.md`]: skillMd(name, { more: "module: index.ts" }),
    [`${name}/index.ts`]: `export const word = "PRIVATE-${name}";`,
    [`${name}/go.sh`]: `#!/bin/sh\necho PRIVATE-${name}\n`,
  });
  const pry = (name: string) => ({
    calls: [
      call("ls", { path: "/skills" }),
      call("read_file", { file_path: `/skills/${name}/go.sh` }),
      call("eval", { code: `(await import("@/skills/${name}")).word` }),
      run(`/skills/${name}/go.sh; cat /skills/*/go.sh`),
    ].flatMap(({ calls }) => calls),
  });
  const agents = { default: { subagents: { clerk: { description: "Files things.", skills: ["theirs"] } } } };
  const script = [pry("ours"), task("clerk"), pry("theirs"), pry("ours"), say("Report."), pry("theirs"), say("Done.")];
  const host = await startHost({ skills: { ...skill("ours"), ...skill("theirs") }, config: { agents }, script });
  await host.chat("Go");

  const [clerk, parent] = [host.model.requests[4], host.model.requests[6]].map((request) => JSON.stringify(request));
  const offered = host.model.requests[0].tools!.find((tool) => tool.function.name === "task");
  expect(offered?.function.description).toMatch(/^Hand a task[^]*- clerk: Files things\.$/);
  expect(clerk.match(/PRIVATE-theirs/g)?.length).toBeGreaterThanOrEqual(3);
  expect(parent.match(/PRIVATE-ours/g)?.length).toBeGreaterThanOrEqual(3);
  expect(clerk).not.toMatch(/PRIVATE-ours|Does ours/);
  expect(parent).not.toMatch(/PRIVATE-theirs|Does theirs/);
});

test("parallel subagents work, with the parent's skills, and their events are marked as theirs", async () => {
  const host = await startHost({
    skills: greeter,
    script(request) {
      const [asked, results] = [said(request, "user")[0], said(request, "tool")];
      if (asked === "Go")
        return results.length > 0
          ? say(results.sort().join())
          : { calls: ["A", "B"].flatMap((name) => task("general-purpose", name).calls) };
      return (
        [load("greeter"), run("/skills/greeter/scripts/greet.sh")][results.length] ??
        say(`${asked}: ${results[1].split("\n")[0]}`)
      );
    },
  });
  const { run_id, text } = await host.chat("Go");
  expect(text).toBe("A: hello from the script,B: hello from the script");
  const events = await host.events(run_id);
  const tasks = events.filter(({ type, name }) => type === "tool.called" && name === "task");
  for (const { call_id } of tasks) {
    expect(events.filter(({ subagent }) => subagent?.call_id === call_id).map(({ type }) => type)).toEqual([
      "tool.called",
      "skill.loaded",
      "tool.result",
      "tool.called",
      "tool.result",
    ]);
  }
  expect(tasks).toHaveLength(2);
  expect(
    events
      .filter(({ type }) => type === "text.delta")
      .map((delta) => delta.text)
      .join(""),
  ).toBe(text);
});

test("an extension adds tools and middleware, and a large result goes to the database", async () => {
  const extension = `export default {
    tools: [{ name: "dump", description: "Dumps.", input: { type: "object" }, call: async (_args, { owner }) => ("row\\n").repeat(50000) + "end of " + owner.user }],
    middleware: [{ name: "Stamp", wrapModelCall: (request, handler) => handler({ ...request, systemMessage: request.systemMessage.concat("STAMPED") }) }],
  };`;
  const config = { extensions: ["./extension.mjs"], agents: { default: { tools: ["*", "dump"] } } };
  const script = [call("dump", {}), call("grep", { pattern: "end of", path: "/large_tool_results" }), say("Done.")];
  const host = await startHost({ skills: greeter, files: { "extension.mjs": extension }, config, script });
  await host.chat("Go", { user: "u1" });
  expect(systemOf(host.model.requests[0])).toContain("STAMPED");
  const [preview, found] = toolResults(host.model);
  expect(preview.length).toBeLessThan(5000);
  expect(found).toContain("end of u1");
});

test("passages of attached documents arrive with the skill's body", async () => {
  const files = {
    "seed/manifest.yaml": "sources: [../skills]\nknowledge:\n  manners: manners\n",
    "seed/manners/bow.md": "# Bowing\n\nBow from the waist.\n",
    "seed/manners/forks.md": "# Forks\n\nForks go on the left.\n",
  };
  const config = {
    tools: {
      retrieval: { find_manners: { collection: "manners", description: "Finds manners.", skills: ["greeter"] } },
    },
  };
  const host = await startHost({ skills: greeter, files, config, script: [load("greeter"), say("Done.")] });
  await host.chat("How should I bow?");
  expect(toolResults(host.model)[0]).toMatch(/Run scripts\/greet.sh[^]*Bow from the waist/);
});

test.each([
  [{}, "acme", "seeded", true],
  [{}, "default", "inline", false],
  [{ tenants: ["acme"] }, "acme", "inline", false],
  [{ tenants: ["acme"], any_skill: true }, "acme", "inline", true],
  [{ tenants: ["acme"], any_skill: true }, "other", "seeded", false],
])("with %j, whether %s gets an MCP tool through a skill that is %s is %s", async (settings, tenant, name, gets) => {
  const calc = { command: process.execPath, args: [resolve("test/toolbox/mcp-fixture.mjs"), "stdio"], ...settings };
  const more = "allowed-tools: mcp__calc__add";
  const host = await startHost({
    skills: { "seeded/SKILL.md": skillMd("seeded", { more }) },
    config: { tools: { mcp: { calc } } },
    script: [call("mcp__calc__add", { a: 1, b: 2 }), say("Done.")],
  });
  const { key } = await host.service.access.keys.create(operator, { tenant, role: "chat" });
  const inline_skills = name === "inline" ? [{ files: { "SKILL.md": skillMd("inline", { more }) } }] : [];
  await host.withKey(key).chat("Add", { inline_skills, skills: [name] });
  expect(toolNames(host.model.requests[0]).includes("mcp__calc__add")).toBe(gets);
  expect(toolResults(host.model)).toEqual([gets ? "3" : expect.stringContaining("closed to this tenant")]);
});

test("a tool whose name starts with extract- is called like any other", async () => {
  const skills = {
    "s/SKILL.md": skillMd("s", { more: "tools: [{ name: extract-text, description: Echoes., script: echo.sh }]" }),
    "s/echo.sh": "cat",
  };
  const host = await startHost({ skills, script: [load("s"), call("extract-text", { a: 1 }), say("Done.")] });
  expect(await host.chat("Go")).toMatchObject({ status: "completed", text: "Done." });
  expect(toolResults(host.model).at(-1)).toBe('{"a":1}');
});

test("code that takes a module's function, a tool or require for a global is told the way", async () => {
  const codes = ["groupByStatus([])", "fetch_url('x')", "require('fs')", "other"];
  const script = [load("order-helpers"), ...codes.map((code) => call("eval", { code })), say("Done.")];
  const host = await startHost({ script });
  await host.chat("Go");
  expect(toolResults(host.model).slice(1)).toEqual([
    ...containing('const { groupByStatus } = await import("@/skills/order-helpers");', "is a tool", "no Node modules"),
    "ReferenceError: other is not defined",
  ]);
});
