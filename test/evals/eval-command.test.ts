import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { mainFile, skillhost } from "../support/cli.ts";
import { skillMd, writeFiles } from "../support/folders.ts";
import { serve, testProject } from "../support/host.ts";
import { call, gate, load, run, said, say, toolResults } from "../support/script.ts";

const json = JSON.stringify;
const counting = {
  id: 1,
  prompt: "Count the lines of list.txt",
  files: ["evals/files/list.txt"],
  assertions: [{ contains: "3 lines" }],
};

const counter = (evals: object[] = [counting]) => ({
  "counter/SKILL.md": skillMd("counter", { description: "Counts lines.", body: "Run scripts/count.sh." }),
  "counter/scripts/count.sh": '#!/bin/sh\necho "$(wc -l < "$1") lines" | tee count.txt\n',
  "counter/evals/files/list.txt": "a\nb\nc\n",
  "counter/evals/evals.json": json({ skill_name: "counter", evals }),
});
const broken = { "skills/counter/scripts/count.sh": "#!/bin/sh\necho many lines\n" };

const isJudge = (request: any) => request.tools?.[0].function.name === "report_verdicts";

/** Follows the skill when it has it, and guesses when it does not. As a judge, it passes a record that has the count. */
function model(request: any) {
  const [asked = ""] = said(request, "user");
  if (isJudge(request))
    return call("report_verdicts", {
      verdicts: [{ number: 1, evidence: "Read it.", passed: JSON.stringify(JSON.parse(asked)).includes("3 lines") }],
    });
  if (!asked.includes("scripts/count.sh")) return say("About ten.");
  const [output] = said(request, "tool");
  return output ? say(output) : run("/skills/counter/scripts/count.sh list.txt");
}

async function evaluate(project: any, ...args: string[]) {
  const { code, stdout } = await skillhost(["eval", "--json", ...args], project);
  return { code, ...JSON.parse(stdout) };
}

test("cases run in the sandbox with the skill and without it, and leave nothing behind", async () => {
  const worded = {
    ...counting,
    id: 2,
    assertions: [{ file_exists: "count.txt" }],
    expectations: ["It gives the count."],
  };
  const onlyExpected = { ...counting, id: 3, assertions: undefined, expected_output: "Three." };
  const project = await testProject({ skills: counter([counting, worded, onlyExpected]), script: model });
  const { code, skills, tokens } = await evaluate(project, "counter", "--runs", "2");

  expect(code).toBe(0);
  expect(skills[0].arms).toMatchObject([
    { version: "1", pass_rate: { mean: 1, stddev: 0 }, tokens: { mean: 220 } },
    { version: null, pass_rate: { mean: 0 }, tokens: { mean: 110 } },
  ]);
  expect(skills[0].cases[1].runs[0][1].results).toMatchObject([
    { passed: true },
    { check: "It gives the count.", evidence: "Read it." },
  ]);
  expect(tokens).toBe(110 * project.model.requests.length);
  const without = project.model.requests.filter((one) => !isJudge(one) && !json(one).includes("count.sh"));
  expect(without).toHaveLength(6);
  expect(json(without)).not.toContain("Counts lines.");

  const host = await serve(project);
  expect(await host.service.db.selectFrom("threads").selectAll().execute()).toEqual([]);
  expect((await host.get("/v1/statistics")).data).toEqual([]);
  const kept = readdirSync(project.env.SKILLHOST_DATA, { recursive: true }).map(String);
  expect(kept.filter((path) => /(count|list)\.txt$/.test(path))).toEqual([]);
});

test("a case's folder of files is where its prompt says, and an interrupt removes the thread", async () => {
  const waiting = gate();
  const project = await testProject({
    skills: counter([{ ...counting, prompt: "Look in evals/files", files: ["./evals/files/"] }]),
    script: (request) =>
      said(request, "tool").length > 0 ? new Promise(waiting.open) : run("cat evals/files/list.txt"),
  });
  const child = spawn(process.execPath, [mainFile, "eval", "--no-baseline"], { cwd: project.cwd, env: project.env });
  await waiting.opened;
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([1, null]);
  expect(toolResults(project.model)[0]).toContain("a\nb\nc");
  expect(await (await serve(project)).service.db.selectFrom("threads").selectAll().execute()).toEqual([]);
});

test("a run meets neither the files nor the memories of another, nor the evals", async () => {
  const look = "ls /workspace /memories /skills/counter; echo x > left.txt; echo x > /memories/left.md";
  const project = await testProject({
    skills: counter([{ prompt: "Look", assertions: [{ matches: "^(?![^]*(left|evals))[^]*scripts" }] }]),
    script: (request) => (said(request, "tool").length > 0 ? say(said(request, "tool")) : run(look)),
  });
  expect(await evaluate(project, "--runs", "2", "--parallel", "1", "--no-baseline")).toMatchObject({ code: 0 });
  const { service } = await serve(project);
  expect(await service.db.selectFrom("agent_files").selectAll().execute()).toEqual([]);
});

test("seed --require-evals holds a failing version back, through a restart, and it can be compared with the live one", async () => {
  const project = await testProject({ skills: { ...counter(), "plain/SKILL.md": skillMd("plain") }, script: model });
  expect(await skillhost(["seed", "--require-evals"], project)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("2 added"),
  });
  writeFiles(project.cwd, broken);
  const seeded = await skillhost(["seed", "--require-evals"], project);
  expect(seeded.code).toBe(1);
  expect(seeded.stdout).toContain('unpublished  counter@2: Its evals failed: case 1: The answer contains "3 lines".');

  const { code, stdout } = await skillhost(["eval", "counter@2", "--against", "default"], project);
  expect(code).toBe(1);
  expect(stdout).toMatch(/FAIL +counter@2: 0 of 1 cases passed/);
  expect(stdout).toMatch(/version 2 +0% ± 0%.*\n +version 1 +100% ± 0%.*\n +difference +-100%/);
  expect((await (await serve(project)).get("/v1/skills/counter")).default_version).toBe("1");
});

test("a query passes when most of its three runs do as expected, and a run stops as soon as that is known", async () => {
  const replies: Record<string, object[]> = {
    mostly: [load("counter"), say("No."), load("counter")],
    stolen: [load("rival"), load("rival"), load("counter")],
    working: [run("echo ran"), run("echo ran"), load("counter")],
    failing: [{ status: 400, error: "No such model." }, say("No."), say("No.")],
  };
  const triggers = Object.keys(replies).map((query, index) => ({ query, should_trigger: index < 2 }));
  const project = await testProject({
    skills: {
      "counter/SKILL.md": skillMd("counter"),
      "counter/evals/triggers.json": json(triggers),
      "rival/SKILL.md": skillMd("rival"),
    },
    script: (request) =>
      said(request, "tool").length > 0 ? say("Done.") : replies[said(request, "user")[0]!]!.shift()!,
  });
  const { code, skills } = await evaluate(project);
  expect(code).toBe(1);
  expect(skills[0].triggers).toMatchObject([
    { passed: true, triggered: 2, runs: 3 },
    { passed: false, triggered: 1, loaded_instead: ["rival"] },
    { passed: true, triggered: 1 },
    { passed: false, error: expect.stringContaining("No such model.") },
  ]);
  // Only the two runs that loaded the rival needed a second look.
  expect(project.model.requests).toHaveLength(12 + 2);
});

test("a run that hangs, needs approval or cannot be judged fails with its cause", async () => {
  const cases = ["hang", "ask", "judge"].map((prompt) => ({ prompt, assertions: ["It is fine."] }));
  const project = await testProject({
    skills: counter(cases),
    config: { policy: { require_approval: ["execute"] } },
    script(request) {
      const [asked = ""] = said(request, "user");
      if (asked.startsWith("hang")) return new Promise(() => {});
      return asked.startsWith("ask") ? run("true") : say("Hm.");
    },
  });
  const { code, skills } = await evaluate(project, "--no-baseline", "--timeout", "8");
  expect(code).toBe(1);
  expect(skills[0].cases.map((one: any) => one.runs[0][0].error)).toEqual([
    "The run took more than 8 s (--timeout).",
    expect.stringContaining("needs a person's approval"),
    expect.stringContaining("did not give a verdict"),
  ]);
});

test("a faulty eval file fails its own skill, with the place and the cause", async () => {
  const withFile = (name: string, file: string, content: string) => ({
    [`${name}/SKILL.md`]: skillMd(name),
    [`${name}/evals/${file}.json`]: content,
  });
  const project = await testProject({
    skills: {
      ...withFile("a", "evals", '{"evals": [,]}'),
      ...withFile("b", "evals", json({ evals: [{ prompt: "Go" }] })),
      ...withFile("c", "evals", json({ evals: [{ ...counting }] })),
      ...withFile("d", "triggers", json([{ query: "Go", should_trigger: "false" }])),
      ...withFile("e", "triggers", "[]"),
      ...withFile("f", "triggers", `\uFEFF${json([{ query: "Go", should_trigger: false }])}\r\n`),
      "plain/SKILL.md": skillMd("plain"),
    },
    script: () => say("Hm."),
  });
  const { code, skills } = await evaluate(project);
  expect(code).toBe(1);
  expect(skills).toMatchObject([
    { error: expect.stringContaining("evals/evals.json:1: invalid JSON") },
    { error: expect.stringContaining("evals[0]: Nothing says whether this case passes") },
    { error: expect.stringContaining("no file evals/files/list.txt") },
    { error: expect.stringContaining("evals/triggers.json:1: [0].should_trigger") },
    { error: expect.stringContaining("There is no case") },
    { name: "f", passed: true },
  ]);
  expect(await evaluate(project, "plain")).toMatchObject({ code: 1, error: { code: "no_evals" } });
  expect((await skillhost(["eval", "--runs", "0"], project)).code).toBe(2);
});

test("the page shows prompts, answers and evidence as text", async () => {
  const markup = '</pre><img src=x onerror="alert(1)">&amp;';
  const project = await testProject({
    skills: {
      ...counter([{ id: markup, prompt: markup, expected_output: markup, assertions: [{ contains: `${markup}!` }] }]),
      "counter/evals/triggers.json": json([{ query: markup, should_trigger: false }]),
    },
    script: () => say(markup),
  });
  await skillhost(["eval", "--html", "report.html"], project);
  const page = readFileSync(join(project.cwd, "report.html"), "utf8");
  expect(page).toContain('<pre>&lt;/pre&gt;&lt;img src=x onerror="alert(1)"&gt;&amp;amp;</pre>');
  expect(page).not.toMatch(/<(img|script|link)/);
});

test("an edit, a new skill and any folder are tested as they are on disk, and nothing is published", async () => {
  const project = await testProject({ skills: counter(), script: model });
  await skillhost(["seed"], project);
  const another = (folder: string, name: string) => ({
    [`${folder}/${name}/SKILL.md`]: skillMd(name),
    [`${folder}/${name}/evals/evals.json`]: json({ evals: [{ prompt: "Guess", assertions: [{ contains: "ten" }] }] }),
  });
  writeFiles(project.cwd, { ...broken, ...another("skills", "fresh"), ...another("drafts", "loose") });
  expect((await evaluate(project, "--no-baseline")).skills).toMatchObject([
    { name: "counter", version: "edited", passed: false },
    { name: "fresh", version: "edited", passed: true },
  ]);
  expect((await evaluate(project, "counter", "--against", "default")).skills[0].arms).toMatchObject([
    { version: "edited", pass_rate: { mean: 0 } },
    { version: "1", pass_rate: { mean: 1 } },
  ]);
  expect(await evaluate(project, "drafts/loose", "--no-baseline")).toMatchObject({
    code: 0,
    skills: [{ name: "loose" }],
  });
  writeFiles(project.cwd, { "skills/counter/SKILL.md": "" });
  expect(await evaluate(project, "counter")).toMatchObject({ code: 1, error: { code: "invalid_skill" } });
  const { stdout } = await skillhost(["skills", "list", "--json"], project);
  expect(stdout).toContain('"default_version":"1"');
  expect(stdout).not.toMatch(/fresh|loose/);
});

test("a skill that a case proposes leaves no draft", async () => {
  const write = run(`mkdir new; printf -- '---\\nname: new\\ndescription: New.\\n---\\nHi' > new/SKILL.md`);
  const project = await testProject({
    skills: counter([{ prompt: "Write a skill", assertions: [{ contains: "Stored new as draft" }] }]),
    script: (request) =>
      [write, call("propose_skill", { folder: "new" })][said(request, "tool").length] ?? say(said(request, "tool")),
  });
  expect(await evaluate(project, "--no-baseline")).toMatchObject({ code: 0 });
  const { service } = await serve(project);
  expect(await service.db.selectFrom("skills").select("name").execute()).toEqual([{ name: "counter" }]);
});
