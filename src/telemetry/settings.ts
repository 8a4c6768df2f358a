import { z } from "zod";

export const tracingSettings = z
  .strictObject({
    langsmith: z
      .boolean()
      .default(false)
      .describe("Sends whole conversations to LangSmith, with the key in LANGSMITH_API_KEY."),
  })
  .prefault({});

export type TracingSettings = z.infer<typeof tracingSettings>;
