import { expect, test } from "vitest";
import { skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { call, greeter, load, said, say, systemOf, toolNames, toolResults } from "../support/script.ts";

const isSummary = (request: any) => systemOf(request).startsWith("Summarize");
const filler = (n: number) => `Message ${n}. ${"words ".repeat(1500)}`;

test("a thread that outgrows the model's context is compacted, and keeps its skill's instructions and tools", async () => {
  const host = await startHost({
    script(request) {
      if (JSON.stringify(request.messages).length > 40_000)
        return { status: 400, error: "This model's maximum context length is 10000 tokens." };
      if (isSummary(request)) return say("THE SUMMARY");
      return request.messages.length === 2 && said(request, "user")[0].startsWith("Message 0")
        ? load("requirement-analysis")
        : say("Ok.");
    },
  });
  for (let n = 0; n < 10; n++) expect((await host.chat(filler(n), { thread_id: "t" })).text).toBe("Ok.");

  const last = host.model.requests.at(-1);
  expect(said(last, "user")[0]).toMatch(/THE SUMMARY[^]*<skill_instructions name="requirement-analysis">/);
  expect(JSON.stringify(last).split("<skill_instructions")).toHaveLength(2);
  expect(said(last, "user").at(-1)).toContain(filler(9));
  expect(toolNames(last)).toContain("analyze_completeness");
  expect((await host.get("/v1/threads/t")).messages.filter(({ role }: any) => role === "user")).toHaveLength(10);
});

test("a thread is compacted before it fills a known context, and its full text stays readable", async () => {
  const host = await startHost({
    skills: greeter,
    env: { SKILLHOST_MODEL: "openai:small" },
    config: { models: { context_tokens: { "openai:small": 3000 } } },
    script(request) {
      if (isSummary(request)) return say("THE SUMMARY");
      const isDue = said(request, "user")[0].includes("THE SUMMARY") && said(request, "tool").length === 0;
      return isDue ? call("grep", { pattern: "my locker is", path: "/conversation_history" }) : say("Ok.");
    },
  });
  for (const message of ["Note that my locker is 42.", filler(1)]) await host.chat(message, { thread_id: "t" });
  expect(toolResults(host.model)[0]).toContain("my locker is 42");
});

test("a very long message reaches the model as its two ends and a file", async () => {
  const host = await startHost({
    skills: greeter,
    script: [call("grep", { pattern: "NEEDLE", path: "/conversation_history" }), say("Found.")],
  });
  await host.chat(`Start\n${"hay\n".repeat(100_000)}NEEDLE here\n${"hay\n".repeat(100_000)}End`);
  expect(said(host.model.requests[0], "user")[0]).toMatch(/^Start[^]{19000,21000}End$/);
  expect(toolResults(host.model)[0]).toContain("NEEDLE here");
});

/** A model that refuses more than 40,000 characters of messages. */
const small = (reply: (request: any) => object) => (request: any) => {
  if (JSON.stringify(request.messages).length > 40_000)
    return { status: 400, error: "This model's maximum context length is 10000 tokens." };
  return isSummary(request) ? say("THE SUMMARY") : reply(request);
};

test("a message that is too long for the model fails its own run and no later one", async () => {
  const host = await startHost({ skills: greeter, script: small(() => say("Ok.")) });
  expect((await host.chat(filler(0).repeat(6), { thread_id: "t" })).error.code).toBe("model_context_overflow");
  expect((await host.chat("Never mind", { thread_id: "t" })).text).toBe("Ok.");
});

test("a first result that overflows is compacted, keeping the command's arguments and the answer's format", async () => {
  const skills = {
    "plan/SKILL.md": skillMd("plan", { body: "Plan $ARGUMENTS now." }),
    "plan/big.txt": filler(0).repeat(6),
  };
  const host = await startHost({
    skills,
    script: small((request) =>
      said(request, "user")[0].includes("THE SUMMARY")
        ? say("7")
        : call("read_file", { file_path: "/skills/plan/big.txt" }),
    ),
  });
  expect((await host.chat("/plan a party", { response_schema: { type: "integer" } })).output).toBe(7);
  expect(said(host.model.requests.at(-1), "user")[0]).toMatch(/Plan a party now\.[^]*<answer_format>/);
  const metrics = await host.service.metrics.text();
  const answered = host.model.requests.filter(({ messages }) => JSON.stringify(messages).length <= 40_000);
  expect(/model_call\w*_count\{outcome="ok"\} (\d+)/.exec(metrics)?.[1]).toBe(String(answered.length));
});

test("a skill that nearly fills the context does not cause a compaction at every step", async () => {
  let steps = 0;
  const host = await startHost({
    skills: { "long/SKILL.md": skillMd("long", { body: filler(0) }) },
    env: { SKILLHOST_MODEL: "openai:small" },
    config: { models: { context_tokens: { "openai:small": 100 } } },
    script: (request) => (isSummary(request) ? say("S") : ++steps < 9 ? call("ls", { path: "/skills" }) : say("Ok.")),
  });
  expect((await host.chat("/long")).text).toBe("Ok.");
  const firstParts = host.model.requests.filter((request) => said(request, "user")[0].startsWith("<transcript>"));
  expect(firstParts.length).toBeLessThan(4);
});

/** A summarizer that keeps each fact that it is shown, and nothing else. */
const factsIn = (request: any) => [...new Set(JSON.stringify(request.messages).match(/FACT-\d+/g))];

test.each([
  ["of known size", { "openai:small": 10_000 }, "words "],
  ["of unknown size", {}, "words "],
  ["that reads Chinese", { "openai:small": 10_000 }, "汉字"],
])("every message reaches a summary, on a model %s", async (_name, context_tokens, word) => {
  const host = await startHost({
    skills: greeter,
    env: { SKILLHOST_MODEL: "openai:small" },
    config: { models: { context_tokens } },
    script(request) {
      const tokens = Math.ceil(Buffer.byteLength(JSON.stringify(request.messages)) / 4);
      if (tokens > 10_000) return { status: 400, error: "This model's maximum context length is 10000 tokens." };
      return { text: isSummary(request) ? factsIn(request).join(" ") : "Ok.", promptTokens: tokens };
    },
  });
  for (let n = 0; n < 107; n++) await host.chat(`FACT-${n} ${word.repeat(130)}`, { thread_id: "t" });
  expect(said(host.model.requests.at(-1), "user")[0]).toMatch(/<summary>\nFACT-0 /);
  expect(factsIn(host.model.requests.at(-1))).toHaveLength(107);
});

test.each(["agent", "subagent"])("the %s's request stays word for word through compactions", async (who) => {
  const task = `Count the <b>lines</b> & report.\n  Exactly so.`;
  let steps = 0;
  const host = await startHost({
    skills: { "s/SKILL.md": skillMd("s"), "s/part.txt": "line ".repeat(800) },
    script: small((request) => {
      const asked = said(request, "user").join();
      if (asked.endsWith("Delegate") && request.messages.at(-1).role === "user")
        return call("task", { subagent_type: "general-purpose", description: task });
      return asked.includes(task) && ++steps < 30 ? call("read_file", { file_path: "/skills/s/part.txt" }) : say("Ok.");
    }),
  });
  await host.chat(filler(0).repeat(2), { thread_id: "t" });
  await host.chat(who === "agent" ? task : "Delegate", { thread_id: "t" });
  expect(steps).toBe(30);
  expect(host.model.requests.filter(isSummary).length).toBeGreaterThan(2);
  const last = host.model.requests.findLast((request) => said(request, "user")[0].includes("THE SUMMARY"));
  expect(said(last, "user")).toEqual([expect.stringMatching(/need not be done again\.\n\nCount the <b>/)]);
});

test.each([
  ["empty", { text: " " }],
  ["cut off", { text: "The user wan", finishReason: "length" }],
])("a summary that is %s is asked for again, and never replaces a message", async (fault, bad) => {
  let badReplies = 4;
  const host = await startHost({
    skills: greeter,
    env: { SKILLHOST_MODEL: "openai:small" },
    config: { models: { context_tokens: { "openai:small": 3000 } } },
    script: (request) =>
      !isSummary(request) ? say("Ok.") : badReplies-- > 0 ? bad : say(`Has ${factsIn(request).join()}`),
  });
  await host.chat("FACT-1", { thread_id: "t" });
  expect((await host.chat(`FACT-2 ${filler(0)}`, { thread_id: "t" })).error).toMatchObject({
    code: "compaction_failed",
    message: expect.stringContaining(fault),
  });
  expect((await host.chat(`FACT-3 ${filler(1)}`, { thread_id: "t" })).text).toBe("Ok.");
  expect(said(host.model.requests.at(-1), "user")[0]).toMatch(/<summary>\nHas FACT-1,FACT-2\n[^]*FACT-3/);
});
