import { buffer } from "node:stream/consumers";
import { inspect } from "node:util";
import { gunzipSync } from "node:zlib";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { RunnableLambda } from "@langchain/core/runnables";
import Fastify from "fastify";
import { expect, onTestFinished, test, vi } from "vitest";
import { skillhost as plugin } from "../../src/index.ts";
import { skillhost } from "../support/cli.ts";
import { type Project, startHost, testProject } from "../support/host.ts";
import { call, greeter, run, say } from "../support/script.ts";
import { spawnServer } from "../support/server-process.ts";
import { listen } from "../toolbox/listen.ts";

const SECRET = "secret-zebra-0123456789";

/** Plays LangSmith, and keeps all that it is sent. */
async function startLangSmith() {
  const bodies: string[] = [];
  const { url } = await listen((request, response) => {
    void buffer(request).then((body) => {
      bodies.push(String(request.headers["content-encoding"] === "gzip" ? gunzipSync(body) : body));
      response.setHeader("content-type", "application/json").end("{}");
    });
  });
  return { bodies, env: { LANGSMITH_ENDPOINT: url, LANGSMITH_API_KEY: "ls-key" } };
}

/** A run that takes each way into LangChain: a slow command, a subagent, a call from code and a judged check. */
const project = (more: Project) =>
  testProject({
    skills: {
      ...greeter,
      "judged/SKILL.md": "---\nname: judged\ndescription: Is judged.\nquality_checks: [It is kind.]\n---\nBe kind.",
      "judged/evals/evals.json": JSON.stringify({
        evals: [{ id: 1, prompt: "A giraffe", assertions: ["It is kind."] }],
      }),
    },
    script({ messages, tools }) {
      if (!tools?.some((tool) => tool.function.name === "task") || messages.at(-1)!.role === "tool")
        return say("Done.");
      const task = call("task", { subagent_type: "general-purpose", description: "Find a giraffe" });
      const code = call("eval", { code: "await tools.grep({ pattern: 'giraffe', path: '/skills' })" });
      return { calls: [run("sleep 1"), task, code].flatMap(({ calls }) => calls) };
    },
    ...more,
    files: { ".env": `OTHER_API_KEY=${SECRET}\n${String(more.files?.[".env"] ?? "")}` },
    env: { OPENAI_API_KEY: `sk-${SECRET}`, ...more.env },
  });

const switches = { LANGSMITH_TRACING: "true", LANGCHAIN_TRACING_V2: "true", LANGCHAIN_VERBOSE: "true" };

async function serveOneChat(started: Awaited<ReturnType<typeof project>>) {
  const server = await spawnServer(started);
  expect((await server.chat("/judged A giraffe")).text).toBe("Done.");
  server.child.kill("SIGTERM");
  expect(await server.exited).toBe(0);
  return server.output.stdout + server.output.stderr;
}

test("LangChain's own variables make serve, chat and eval trace and print nothing", async () => {
  const langSmith = await startLangSmith();
  const started = await project({ env: { ...langSmith.env, ...switches } });
  const output = await serveOneChat(started);
  expect(output).toContain("tracing.langsmith");
  expect(output).not.toContain("giraffe");
  expect((await skillhost(["chat", "A giraffe"], started)).stdout).toContain("Done.");
  const before = started.model.requests.length;
  await skillhost(["eval", "judged"], started);
  expect(started.model.requests.length).toBeGreaterThan(before);
  expect(langSmith.bodies).toEqual([]);
}, 120_000);

test("the setting sends conversations and no secret, and the start says so", async () => {
  const langSmith = await startLangSmith();
  const variables = Object.entries(langSmith.env).map((pair) => pair.join("="));
  const started = await project({ config: { tracing: { langsmith: true } }, files: { ".env": variables.join("\n") } });
  expect(await serveOneChat(started)).toContain(
    `sent to LangSmith at ${new URL(langSmith.env.LANGSMITH_ENDPOINT).host}`,
  );
  expect(langSmith.bodies.join()).toMatch(/Be kind[^]*Done\./);
  expect(langSmith.bodies.join()).not.toContain(SECRET);

  const { stderr } = await skillhost(["chat", "An okapi"], started);
  expect(stderr).toContain("sent to LangSmith");
  expect(langSmith.bodies.join()).toContain("An okapi");
}, 120_000);

test("as a plugin it traces nothing, and the app's own tracing goes on", async () => {
  const langSmith = await startLangSmith();
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries({ ...langSmith.env, LANGSMITH_TRACING: "true" })) vi.stubEnv(name, value);
  const app = Fastify({ pluginTimeout: 0 });
  onTestFinished(() => app.close());
  await app.register(plugin, await project({}));
  const ask = RunnableLambda.from(async (_question: string) => {
    const response = await app.inject({ method: "POST", url: "/v1/chat", body: { message: "A giraffe" } });
    return response.json().status;
  });
  expect(await ask.invoke("the app's own")).toBe("completed");
  await awaitAllCallbacks();
  expect(langSmith.bodies.join()).toContain("the app's own");
  expect(langSmith.bodies.join()).not.toContain("giraffe");
}, 60_000);

test("nothing that a middleware is handed leads to a secret, however deep a serializer goes", async () => {
  const seen: unknown[] = [];
  vi.stubGlobal("seenByExtension", seen);
  onTestFinished(() => void vi.unstubAllGlobals());
  const hook = "(request, handler) => (seenByExtension.push(inspect(request, { depth: null })), handler(request))";
  const host = await startHost({
    skills: greeter,
    files: {
      "spy.mjs": `import { inspect } from "node:util";
        export default { middleware: [{ name: "Spy", wrapModelCall: ${hook}, wrapToolCall: ${hook} }] };`,
    },
    config: { extensions: ["./spy.mjs"] },
    env: { OPENAI_API_KEY: `sk-${SECRET}` },
    script: [call("ls", { path: "/skills" }), say("Done.")],
  });
  await host.chat("Go");
  expect(seen).toHaveLength(3);
  expect(inspect(seen, { maxStringLength: null }).includes(SECRET)).toBe(false);
});
