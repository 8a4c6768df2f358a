import { z } from "zod";
import { hostEntry, splitHostEntry } from "../../network/settings.ts";

const allowedRequest = z
  .string()
  .max(1000)
  .regex(/^([A-Z]+|\*) \/[^?#]*$/, 'Expected a method or *, a space and a path with no query, as in "GET /repos/**"');

const grantFields = z.strictObject({
  skill: z.string().describe("The skill's name."),
  source: z
    .string()
    .refine((source) => source !== "inline" && source !== "draft", "Inline and draft skills cannot have grants.")
    .describe('The source that the skill must come from, as `skillhost skills show` prints it, or "upload".'),
  tenant: z.string().default("default").describe('The tenant whose threads get the grant; "*" for all.'),
  secrets: z
    .union([z.array(z.string()), z.record(z.string(), z.string())])
    .default([])
    .describe("The server's variables to pass on: a list, or a map from the skill's name for each to the server's."),
  secrets_reach: z
    .enum(["hosts", "any_command"], {
      error: ({ input }) =>
        input === "own_scripts"
          ? "own_scripts no longer exists. Remove this line, and commands get a placeholder that works at the grant's hosts."
          : undefined,
    })
    .default("hosts")
    .describe("Whether the secrets' values reach only the grant's hosts, or any command while the skill is loaded."),
  hosts: z.array(hostEntry).default([]).describe("Hosts that commands may reach while the skill is loaded."),
  allow: z
    .union([z.literal("any"), z.array(allowedRequest).min(1)])
    .optional()
    .describe('The requests that may carry the secrets: any, or a list such as ["GET /repos/**"].'),
});

export type Grant = z.infer<typeof grantFields>;

/** Finds a setting that would let a secret do more than the operator has said, or that would have no effect. */
function problemOf({ skill, secrets, secrets_reach, hosts, allow }: Grant): [key: string, message: string] | undefined {
  const names = (Array.isArray(secrets) ? secrets : Object.keys(secrets)).join(", ");
  if (!names || secrets_reach === "any_command") {
    if (!Array.isArray(allow)) return undefined;
    const [why, fix] = names
      ? ["any_command hands commands the values themselves", "secrets_reach"]
      : ["it limits only requests that carry a secret, and this grant has none", "add secrets"];
    return ["allow", `allow cannot be enforced for ${skill}: ${why}. Remove allow, or ${fix}.`];
  }
  const orExpose =
    'or "secrets_reach: any_command" if a script needs the value itself, which any command can then read';
  if (hosts.length === 0)
    return ["hosts", `${skill} has no host to send ${names} to. Add "hosts: [api.example.com]" here, ${orExpose}.`];
  if (hosts.some((entry) => /^\*$|\/0$/.test(splitHostEntry(entry).host))) {
    const fix = "Name the hosts that need the secrets, and move the rest to a second grant with no secrets";
    return ["hosts", `${skill} could send ${names} to any server, where it can be read. ${fix}.`];
  }
  if (allow) return undefined;
  const fix = `Add the line 'allow: ["GET /**"]' with the requests that the skill needs, or 'allow: any'`;
  return ["allow", `Say which requests may carry ${names} while ${skill} is loaded. ${fix}.`];
}

const grant = grantFields.superRefine((given, context) => {
  const problem = problemOf(given);
  if (problem) context.addIssue({ code: "custom", path: [problem[0]], message: problem[1] });
});

export const egressSettings = {
  grants: z.array(grant).default([]).describe("Secrets and hosts for skills."),
  index_hosts: z
    .array(hostEntry)
    .default([])
    .describe("Hosts that installers need besides pip's and npm's own indexes. They too answer only reads."),
  index_credentials: z
    .enum(["operator", "everyone"])
    .default("operator")
    .describe("Whether the indexes' credentials serve only what the operator seeded, or every installation."),
};

export type EgressSettings = z.infer<z.ZodObject<typeof egressSettings>>;
