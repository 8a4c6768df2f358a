import { randomUUID } from "node:crypto";
import { AIMessage, type InvalidToolCall, type ToolCall } from "@langchain/core/messages";
import { messageOf } from "../errors/skillhost-error.ts";
import type { OnDelta } from "./call-options.ts";
import type { Replay } from "./prompt.ts";

/** `length`: cut off at the output limit. `refused`: stopped by the provider's filter. */
export type Finish = "stop" | "length" | "refused";

export interface PendingCall {
  id: string;
  name: string;
  /** JSON, as far as it has arrived. */
  args: string;
}

/** Gathers one streamed answer. Tokens go straight to `onDelta`, and one message is built at the end. */
export class Reply {
  text = "";
  reasoning = "";
  readonly calls: PendingCall[] = [];
  /** `input` includes `cached`, and `output` includes reasoning. */
  usage = { input: 0, output: 0, cached: 0 };
  /** Comes back as `replay` in this answer's turn. */
  replay: unknown;
  /** Unset until the provider says that the answer is complete. */
  finish: Finish | undefined;
  /** When the provider last sent something, if it has. */
  heardAt: number | undefined;
  readonly #onDelta: OnDelta | undefined;
  readonly #onHeard: ((size: number) => void) | undefined;
  /** The size of all calls but the last. */
  #earlierCalls = 0;

  /** `onHeard` is told how many characters the answer has so far, and may throw to end it. */
  constructor(onDelta: OnDelta | undefined, onHeard?: (size: number) => void) {
    this.#onDelta = onDelta;
    this.#onHeard = onHeard;
  }

  /** Whether a listener has part of this answer, so that another attempt would repeat it. */
  get delivered(): boolean {
    return this.#onDelta !== undefined && (this.text !== "" || this.reasoning !== "");
  }

  heard(): void {
    this.heardAt = performance.now();
    this.#onHeard?.(this.text.length + this.reasoning.length + this.#earlierCalls + sizeOf(this.calls.at(-1)));
  }

  add(kind: "text" | "reasoning", piece: string | null | undefined): void {
    if (!piece) return;
    this[kind] += piece;
    this.#onDelta?.(kind, piece);
  }

  /** Not every provider gives a call an id, and some give every call the same one. */
  addCall(id: string | undefined, name: string, args = ""): PendingCall {
    const usable = id && !this.calls.some((call) => call.id === id);
    const call = { id: usable ? id : `call_${randomUUID().replaceAll("-", "")}`, name, args };
    this.#earlierCalls += sizeOf(this.calls.at(-1));
    this.calls.push(call);
    return call;
  }

  toMessage(spec: string): AIMessage {
    const calls = this.calls.map((call, index) =>
      parse(call, this.finish === "length" && index === this.calls.length - 1),
    );
    const { input, output, cached } = this.usage;
    const replay: Replay = { model: spec, data: this.replay };
    return new AIMessage({
      content: this.text,
      tool_calls: calls.filter((call) => call.type === "tool_call"),
      invalid_tool_calls: calls.filter((call) => call.type === "invalid_tool_call"),
      additional_kwargs: this.replay === undefined ? {} : { replay },
      response_metadata: this.finish === "stop" ? {} : { finish_reason: this.finish },
      usage_metadata: {
        input_tokens: input,
        output_tokens: output,
        total_tokens: input + output,
        input_token_details: { cache_read: cached },
      },
    });
  }
}

/** Even an empty call takes about this much in the log and in each later request. */
const CALL_OVERHEAD = 200;

function sizeOf(call: PendingCall | undefined): number {
  return call ? CALL_OVERHEAD + call.args.length : 0;
}

/** Broken JSON is never mended: a command or a file that was cut short must not run as if it were whole. */
function parse(
  { id, name, args }: PendingCall,
  cutOff: boolean,
): (ToolCall & { type: "tool_call" }) | (InvalidToolCall & { type: "invalid_tool_call" }) {
  let error = "The arguments must be a JSON object.";
  try {
    const parsed = JSON.parse(cutOff ? args : args.trim() || "{}");
    if (typeof parsed === "object" && !Array.isArray(parsed))
      return { type: "tool_call", id, name, args: parsed ?? {} };
  } catch (cause) {
    error = cutOff
      ? "The call was cut off at the model's output limit. Do the work in smaller pieces."
      : `The arguments are not valid JSON: ${messageOf(cause)}`;
  }
  return { type: "invalid_tool_call", id, name, args, error };
}
