import { z } from "zod";

export const modelSettings = z
  .strictObject({
    retries: z
      .int()
      .min(0)
      .max(10)
      .default(3)
      .describe("How often a model call is tried again after a rate limit, a server error or a lost connection."),
    stall_seconds: z
      .number()
      .positive()
      .max(3600)
      .default(300)
      .describe("A model call fails when the provider sends nothing for this long."),
    max_reply_characters: z
      .int()
      .positive()
      .default(1_000_000)
      .describe("A model call fails when its text, reasoning and tool calls together grow past this."),
    max_reply_seconds: z
      .number()
      .positive()
      .max(86_400)
      .default(3600)
      .describe("A model call fails when it goes on for this long."),
    context_tokens: z
      .record(z.string(), z.int().positive())
      .default({})
      .describe("The context size of a model, by `provider:model`. A thread is compacted before it fills it."),
  })
  .prefault({});

export type ModelSettings = z.infer<typeof modelSettings>;
