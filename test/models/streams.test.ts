import { createDeepAgent } from "deepagents";
import { createMiddleware } from "langchain";
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { connect, followUp, KEY, providerNames, providers, tools } from "./providers.ts";
import { failure } from "./wire-server.ts";

describe.each(providerNames)("%s", (name) => {
  const { calling, done, frame, wrongKey, overflow, variables } = providers[name];
  const unfinished = frame(done.slice(0, -1));

  test("tokens are passed on one by one, and the message has the text, the calls and the usage", async () => {
    const { ask, deltas } = await connect(name, [calling]);
    const message = await ask("Hi", { tools });
    const reasoning = name === "openrouter" ? ["reasoning:Hm", "reasoning:."] : ["reasoning:Hm."];
    expect(deltas).toEqual([...reasoning, "text:Let me ", "text:看看"]);
    expect(message.content).toBe("Let me 看看");
    expect(message.tool_calls).toMatchObject([
      { name: "ls", args: { path: "/" } },
      { name: "ls", args: { path: "/tmp" } },
    ]);
    expect(new Set(message.tool_calls!.map(({ id }) => id)).size).toBe(2);
    expect(message.usage_metadata).toEqual({
      input_tokens: 100,
      output_tokens: 10,
      total_tokens: 110,
      input_token_details: { cache_read: name === "ollama" ? 0 : 40 },
    });
  });

  test("it drives a deep agent through its tools, with options from middleware", async () => {
    const { model, requests } = await connect(name, [calling, done]);
    let streamed = "";
    const modelSettings = { onDelta: (kind: string, text: string) => (streamed += kind === "text" ? text : "") };
    const options = createMiddleware({
      name: "Options",
      wrapModelCall: (request, handler) => handler({ ...request, modelSettings }),
    });
    const agent = createDeepAgent({ model, middleware: [options] });
    const { messages } = await agent.invoke({ messages: [{ role: "user", content: "Hi" }] });
    expect(messages.at(-1)?.content).toBe("Done.");
    expect(streamed).toBe("Let me 看看Done.");
    expect(JSON.stringify(requests[1]!.body)).toContain("No files found in /tmp");
    expect(JSON.stringify(requests[0]!.body.tools)).toContain('"read_file"');
    expect(JSON.stringify(requests[0]!.body.tools)).not.toContain("$schema");
  });

  test("it goes on with another provider's thread, and is shown none of that one's thinking", async () => {
    const other = await connect(name === "anthropic" ? "gemini" : "anthropic", [
      providers[name === "anthropic" ? "gemini" : "anthropic"].calling,
    ]);
    const { ask, requests } = await connect(name, [done]);
    await ask(followUp(await other.ask()), { tools });
    expect(JSON.stringify(requests[0]!.body)).toContain("Let me 看看");
    expect(JSON.stringify(requests[0]!.body)).not.toMatch(/SIGNED|Hm\./);
  });

  test("a wrong key is not retried, and the error names the variable and not the key", async () => {
    const { ask, requests } = await connect(name, [wrongKey]);
    const error = await ask().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "model_auth", message: expect.stringContaining(variables[0]) });
    expect(inspect(error, { depth: null })).not.toContain(KEY);
    expect(requests).toHaveLength(1);
  });

  test("a conversation that is too long is an overflow", async () => {
    const error = await (await connect(name, [overflow])).ask().catch((thrown) => thrown);
    expect(error.code).toBe("model_context_overflow");
  });

  test.each([
    [429, "model_rate_limited"],
    [503, "model_unavailable"],
  ])("a %i is tried as often as the setting says, and then named", async (status, code) => {
    const error = name === "ollama" ? "busy" : { message: "busy" };
    const { ask, requests } = await connect(name, [failure(status, { error })], { retries: 1 });
    await expect(ask()).rejects.toMatchObject({ code, message: expect.stringContaining("busy") });
    expect(requests).toHaveLength(2);
  });

  test.each([undefined, "drop" as const])(
    "a stream with no finish marker fails, unrepeated (ending: %s)",
    async (ending) => {
      const { ask, deltas, requests } = await connect(name, [{ ...unfinished, ending }, done]);
      await expect(ask()).rejects.toMatchObject({ code: "model_stream_broken" });
      expect(deltas).toEqual(["text:Done."]);
      expect(requests).toHaveLength(1);
    },
  );

  test.each([
    ["before", frame([])],
    ["in the middle of", unfinished],
  ])("silence %s the answer times out and closes the connection", async (_when, start) => {
    const { ask, requests } = await connect(name, [{ ...start, ending: "hang" }], { stall_seconds: 0.2 });
    await expect(ask()).rejects.toMatchObject({
      code: "model_timeout",
      message: expect.stringContaining("stall_seconds"),
    });
    await requests[0]?.closed;
  });

  test("an abort closes the connection and rejects with its reason", async () => {
    const { ask, requests } = await connect(name, [{ ...unfinished, ending: "hang" }]);
    const controller = new AbortController();
    const reason = new Error("cancelled");
    await expect(ask("Hi", { signal: controller.signal, onDelta: () => controller.abort(reason) })).rejects.toBe(
      reason,
    );
    await requests[0]!.closed;
    expect(requests).toHaveLength(1);
  });
});
