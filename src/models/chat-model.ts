import { setTimeout as sleep } from "node:timers/promises";
import type { BaseLanguageModelInput } from "@langchain/core/language_models/base";
import {
  BaseChatModel,
  type BaseChatModelCallOptions,
  type BindToolsInput,
} from "@langchain/core/language_models/chat_models";
import type { ModelProfile } from "@langchain/core/language_models/profile";
import {
  type AIMessage,
  type AIMessageChunk,
  type BaseMessage,
  coerceMessageLikeToMessage,
} from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { SkillhostError } from "../errors/skillhost-error.ts";
import type { ModelCallOptions } from "./call-options.ts";
import { explain } from "./failure.ts";
import type { Endpoint } from "./providers.ts";
import { Reply } from "./reply.ts";
import type { ModelSettings } from "./settings.ts";
import { toToolDefinition } from "./tool-definition.ts";
import { type Audience, type CacheControl, type Prompt, toPrompt, type Turn } from "./prompt.ts";
import type { Wire, WireRequest } from "./wire.ts";

interface Options extends BaseChatModelCallOptions, ModelCallOptions {
  tools?: BindToolsInput[];
  cache_control?: CacheControl;
}

/** A provider that asks for a longer wait than this is not waited for. */
const LONGEST_WAIT_SECONDS = 30;

/** Any provider's model, as LangChain sees it. It always streams, and has one policy for retries and errors. */
export class ChatModel extends BaseChatModel<Options> {
  /** deepagents picks a model's own prompts by this. */
  readonly modelName: string;
  readonly #endpoint: Endpoint;
  readonly #wire: Wire;
  readonly #settings: ModelSettings;

  constructor(endpoint: Endpoint, wire: Wire, settings: ModelSettings) {
    super({});
    this.name = wire.name;
    this.modelName = endpoint.model;
    this.#endpoint = endpoint;
    this.#wire = wire;
    this.#settings = settings;
  }

  _llmType(): string {
    return "skillhost";
  }

  /** It claims no native structured output, so that LangChain asks for that through a tool, on every provider. */
  override get profile(): ModelProfile {
    const maxInputTokens = this.#settings.context_tokens[this.#endpoint.spec] ?? this.#wire.profile.maxInputTokens;
    return { maxInputTokens, toolCalling: true };
  }

  override bindTools(tools: BindToolsInput[], options?: Partial<Options>): ReturnType<this["withConfig"]> {
    // TypeScript cannot see that `this` keeps the method's own return type.
    return this.withConfig({ ...options, tools }) as ReturnType<this["withConfig"]>;
  }

  /** With no callback to tell, LangChain's way to `_generate` is only cost, and would trace the call if a variable said so. */
  override async invoke(input: BaseLanguageModelInput, options: Partial<Options> = {}): Promise<AIMessageChunk> {
    if (options.callbacks) return super.invoke(input, options);
    const given = typeof input === "string" ? [input] : Array.isArray(input) ? input : input.toChatMessages();
    // The base class too gives a whole message, under the type of a chunk.
    return (await this.#call(given.map(coerceMessageLikeToMessage), options)) as AIMessageChunk;
  }

  async _generate(messages: BaseMessage[], options: this["ParsedCallOptions"]): Promise<ChatResult> {
    const message = await this.#call(messages, options);
    return { generations: [{ text: message.text, message }] };
  }

  async #call(messages: BaseMessage[], options: Options): Promise<AIMessage> {
    const { spec } = this.#endpoint;
    const audience: Audience = { model: spec, accepts: (mimeType) => this.#accepts(mimeType) };
    const most = this.#settings.max_reply_characters;
    for (let retries = 0; ;) {
      const prompt = toPrompt(messages, audience);
      const reply = new Reply(options.onDelta, (size) => {
        if (size > most) throw this.#endless(`${most} characters (models.max_reply_characters)`);
      });
      try {
        await this.#attempt(prompt, options, reply);
        return reply.toMessage(spec);
      } catch (thrown) {
        options.signal?.throwIfAborted();
        if (thrown instanceof SkillhostError) throw thrown;
        const { error, passing, blames } = explain(thrown, this.#endpoint, reply.heardAt !== undefined);
        if (reply.delivered) throw error;
        // These stay in the history, so what the provider refuses once would fail every later turn too.
        if (blames.media && prompt.turns.some(hasMedia)) {
          audience.accepts = () => false;
          continue;
        }
        if (blames.replay && prompt.turns.some(hasReplay)) {
          audience.model = undefined;
          continue;
        }
        const seconds = error.retryAfterSeconds ?? Math.min(8, 0.5 * 2 ** retries) * (1 - Math.random() / 4);
        if (!passing || retries++ >= this.#settings.retries || seconds > LONGEST_WAIT_SECONDS) throw error;
        await sleep(seconds * 1000, undefined, { signal: options.signal });
      }
    }
  }

  async #attempt(prompt: Prompt, options: Options, reply: Reply): Promise<void> {
    const { spec } = this.#endpoint;
    const { stall_seconds, max_reply_seconds } = this.#settings;
    const { signal, tools = [], tool_choice, sampling = {}, cache_control } = options;
    signal?.throwIfAborted();

    const controller = new AbortController();
    const abort = (): void => controller.abort(signal?.reason);
    const checkStall = (): void => {
      const left = (reply.heardAt ?? -Infinity) + stall_seconds * 1000 - performance.now();
      if (left > 0) timer = setTimeout(checkStall, left);
      else {
        const message = `${spec} sent nothing for ${stall_seconds} s (models.stall_seconds).`;
        controller.abort(new SkillhostError(504, "model_timeout", message));
      }
    };
    let timer = setTimeout(checkStall, stall_seconds * 1000);
    const overtime = (): void => controller.abort(this.#endless(`${max_reply_seconds} s (models.max_reply_seconds)`));
    const deadline = setTimeout(overtime, max_reply_seconds * 1000);
    signal?.addEventListener("abort", abort);
    try {
      const request: WireRequest = {
        ...prompt,
        tools: tools.map(toToolDefinition),
        toolChoice: tools.length === 0 ? undefined : toToolChoice(tool_choice),
        sampling,
        cacheControl: cache_control,
        signal: controller.signal,
      };
      await this.#wire.send(request, reply);
      if (!reply.finish) throw new Error("the stream ended before the answer did");
    } catch (error) {
      // Each SDK reports an abort in its own way, and some just end the stream.
      controller.signal.throwIfAborted();
      // The provider would otherwise go on sending, and billing.
      controller.abort();
      throw error;
    } finally {
      clearTimeout(timer);
      clearTimeout(deadline);
      signal?.removeEventListener("abort", abort);
    }
    if (reply.finish === "refused") {
      throw new SkillhostError(422, "model_refused", `The provider's content filter stopped the answer of ${spec}.`);
    }
  }

  #endless(limit: string): SkillhostError {
    return new SkillhostError(502, "model_endless", `The answer of ${this.#endpoint.spec} was stopped after ${limit}.`);
  }

  /** Of an unknown model, images are tried and PDFs are not. */
  #accepts(mimeType: string): boolean {
    const { imageInputs = true, pdfInputs = false } = this.#wire.profile;
    return mimeType === "application/pdf" ? pdfInputs : imageInputs && /^image\/(png|jpeg|gif|webp)$/.test(mimeType);
  }
}

function toToolChoice(choice: Options["tool_choice"]): WireRequest["toolChoice"] {
  if (choice === undefined || choice === "auto") return undefined;
  return choice === "none" ? "none" : "required";
}

function hasMedia(turn: Turn): boolean {
  return turn.role === "user" && turn.parts.some((part) => part.type === "media");
}

function hasReplay(turn: Turn): boolean {
  return turn.role === "assistant" && turn.replay !== undefined;
}
