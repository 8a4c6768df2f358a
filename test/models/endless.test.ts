import { expect, test, vi } from "vitest";
import { startHost } from "../support/host.ts";
import { greeter, say } from "../support/script.ts";
import { chat, connect, providerNames, providers } from "./providers.ts";

const times = (count: number, event: object) => Array.from({ length: count }, () => event);

test.each(providerNames)("an answer of %s that does not end is stopped, and its connection closed", async (name) => {
  const { done, frame } = providers[name];
  const at = done.findIndex((event) => JSON.stringify(event).includes("Done."));
  const endless = { ...frame([...done.slice(0, at), ...times(100, done[at]!)]), ending: "hang" as const };
  const { ask, requests, deltas } = await connect(name, [endless], { max_reply_characters: 100 });
  await expect(ask()).rejects.toMatchObject({
    code: "model_endless",
    message: expect.stringContaining("max_reply_characters"),
  });
  await requests[0]!.closed;
  expect([requests.length, deltas.length]).toEqual([1, 21]);
});

test.each([
  ["reasoning", times(100, chat.chunk({ reasoning_content: "Hm. ".repeat(10) }))],
  [
    "arguments",
    times(100, chat.chunk({ tool_calls: [{ index: 0, function: { name: "ls", arguments: " ".repeat(40) } }] })),
  ],
  [
    "calls",
    Array.from({ length: 100 }, (_, index) => chat.chunk({ tool_calls: [{ index, function: { name: "ls" } }] })),
  ],
])("so are endless %s", async (_what, events) => {
  const { ask } = await connect("openai", [{ ...providers.openai.frame(events), ending: "hang" }], {
    max_reply_characters: 1000,
  });
  await expect(ask()).rejects.toMatchObject({ code: "model_endless" });
});

test("an answer that trickles for ever fails its run, and the thread goes on", async () => {
  const script = [{ text: Array(100_000).fill("."), delayMs: 10 }, say("Next.")];
  const host = await startHost({ skills: greeter, script, config: { models: { max_reply_seconds: 2 } } });
  expect((await host.chat("Go", { thread_id: "t" })).error.message).toContain("models.max_reply_seconds");
  await vi.waitFor(() => expect(host.model.aborted).toBe(1), 30_000);
  expect((await host.chat("Again", { thread_id: "t" })).text).toBe("Next.");
});
