import { describe, expect, test } from "vitest";
import { hasBubblewrap } from "../sandbox/harness.ts";
import { allEvents, eventsOf, eventsUntil } from "../support/client.ts";
import { startHost } from "../support/host.ts";
import { call, run, say, toolResults } from "../support/script.ts";

const WAIT = "until [ -e go ]; do sleep 0.05; done";

describe.skipIf(!hasBubblewrap)("commands over HTTP", () => {
  test("/v1/exec answers with all of a long output, whatever its characters", async () => {
    const host = await startHost();
    const command = `python3 -c 'import sys; print("é\\"\\0原😀" * 200000, end=""); sys.exit("bad")'`;
    const { stdout, ...rest } = await host.post("/v1/exec", { command, thread_id: "t" });
    expect(rest).toEqual({ thread_id: "t", exit_code: 1, stderr: "bad\n", notes: [], files: [] });
    expect(stdout === 'é"\0原😀'.repeat(200_000)).toBe(true);
  });

  test("/v1/exec streams output while the command runs, and refuses with a status", async () => {
    const host = await startHost();
    const request = { command: `echo first; ${WAIT}; echo last >&2; touch made`, thread_id: "t", stream: true };
    const events = eventsOf(await host.send("POST", "/v1/exec", request));
    expect((await events.next()).value).toMatchObject({ type: "output", stream: "stdout", text: "first\n" });
    await host.call("PUT", "/v1/threads/t/files/go", new Uint8Array());
    expect(await eventsUntil(events, "result")).toMatchObject([
      { type: "output", stream: "stderr", text: "last\n" },
      { type: "result", thread_id: "t", exit_code: 0, notes: [], files: [{ path: "made", size: 0 }] },
    ]);
    expect(await allEvents(await host.send("POST", "/v1/exec", { command: "true", stream: true }))).toHaveLength(1);
    expect(await host.call("POST", "/v1/exec", { ...request, timeout_seconds: 1801 })).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringContaining("at most 1800") } },
    });
  });

  test("a run's clients hear a long command's output before its result, and again when they reconnect", async () => {
    const host = await startHost({ script: [run("echo quick"), run(`echo working; ${WAIT}`), say("Done.")] });
    const events = await host.stream("Go", { thread_id: "t" });
    const early = await eventsUntil(events, "tool.output");
    expect(early.slice(-2)).toMatchObject([
      { type: "tool.called" },
      { call_id: early.at(-2).call_id, text: "working\n" },
    ]);
    await host.call("PUT", "/v1/threads/t/files/go", new Uint8Array());
    const heard = [...early, ...(await eventsUntil(events, "run.finished"))];
    expect(await host.events(early[0].run_id)).toEqual(heard);
    expect(toolResults(host.model)[1]).toBe("working\n\n[Command succeeded with exit code 0]");
  });

  test("the model sets a command's time, and is told what is installed and that the user cannot reach its ports", async () => {
    const command = "python3 -c 'import time; print(1); time.sleep(100)'";
    const script = [2, 5000].map((timeout_seconds) => call("execute", { command, timeout_seconds }));
    const host = await startHost({ script: [...script, say("Done.")] });
    await host.chat("Go");
    expect(toolResults(host.model)).toEqual([
      expect.stringMatching(/^1\n.*timed out after 2 s.*exit code 124/s),
      expect.stringContaining("at most 1800"),
    ]);
    const execute = host.model.requests[0].tools.find((tool: any) => tool.function.name === "execute");
    expect(execute.function.description).toMatch(/cannot reach.*pandas/s);
  });
});
