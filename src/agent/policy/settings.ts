import { z } from "zod";
import { messageOf } from "../../errors/skillhost-error.ts";
import { parseRule, pathMatcher } from "./rule.ts";

const rule = z
  .string()
  .regex(/^[\w*.-]+(\(.+\))?$/, "Expected a tool's name, or a name and a pattern such as Bash(git push:*)")
  .refine(
    (text) => !/^(bash|execute)\(.*[|;&<>`]/i.test(text),
    "A command pattern describes one command, with no | ; & < or >",
  )
  .refine(
    (text) =>
      /^[^(]+$|^(bash|execute|read|write|edit|(read|write|edit)_file|delete|webfetch|fetch_url|task|agent|skill|load_skill)\(/i.test(
        text,
      ),
    "Only execute, read_file, write_file, edit_file, delete, fetch_url, task and load_skill take a pattern",
  )
  .superRefine((text, context) => {
    const { tool, pattern } = parseRule(text);
    try {
      if (pattern && /_file$|^delete$/.test(tool)) pathMatcher(pattern);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
    }
  });

export const policySettings = z
  .strictObject({
    deny: z.array(rule).default([]).describe("Tools and patterns that are always refused, such as Bash(git push:*)."),
    require_approval: z.array(rule).default([]).describe("Tools and patterns for which a run waits for a person."),
    ignore_allowed_tools: z
      .array(z.string().min(1))
      .default([])
      .describe("Sources whose skills' allowed-tools restrict nothing, by name, URL or path. * matches any text."),
  })
  .prefault({});
export type PolicySettings = z.infer<typeof policySettings>;
