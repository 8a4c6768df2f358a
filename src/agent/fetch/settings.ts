import { z } from "zod";
import { hostEntry } from "../../network/settings.ts";

export const fetchSettings = z.strictObject({
  hosts: z
    .array(hostEntry)
    .default([])
    .describe('Hosts that fetch_url may reach though no user or skill names them. "*" opens every public host.'),
  private_hosts: z.array(hostEntry).default([]).describe("Private and loopback hosts that fetch_url may reach."),
  max_characters: z
    .int()
    .min(100)
    .default(50_000)
    .describe("The text in one answer. The model can ask for the next part."),
  max_download_mb: z.number().positive().default(5).describe("A larger page is refused."),
  timeout_seconds: z.number().positive().max(86_400).default(30).describe("The time for one page, with its redirects."),
});

export type FetchSettings = z.infer<typeof fetchSettings>;
