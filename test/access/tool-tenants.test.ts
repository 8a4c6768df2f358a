import { expect, test } from "vitest";
import { operator } from "../../src/access/caller.ts";
import { skillMd } from "../support/folders.ts";
import { startHost } from "../support/host.ts";
import { toolNames } from "../support/script.ts";

const extension = `export default { tools: [
  { name: "payroll", description: "Pays.", input: { type: "object" }, tenants: ["acme"], call: async () => "zebra pay" },
] };`;

test.each([
  ["a skill", { default: {} }],
  ["the agent's own list", { default: { tools: ["*", "payroll", "search_prices"] } }],
])("`tenants` keeps retrieval and extension tools from other tenants, through %s", async (_way, agents) => {
  const calls = [
    { name: "payroll", args: {} },
    { name: "search_prices", args: { query: "tea" } },
  ];
  const host = await startHost({
    skills: { "shop/SKILL.md": skillMd("shop", { more: "allowed-tools: payroll search_prices" }) },
    files: {
      "seed/manifest.yaml": "sources: [../skills]\nknowledge: { prices: ./prices }",
      "seed/prices/tea.md": "Tea costs a zebra.",
      "payroll.mjs": extension,
    },
    config: {
      agents,
      extensions: ["./payroll.mjs"],
      tools: { retrieval: { search_prices: { collection: "prices", skills: ["shop"], tenants: ["acme"] } } },
    },
    script: ({ messages }) => (messages.at(-1)!.role === "user" ? { calls } : { text: "Done." }),
  });
  async function seenBy(tenant: string) {
    const { key } = await host.service.access.keys.create(operator, { tenant, role: "chat" });
    await host.withKey(key).chat("What does tea cost?", { skills: ["shop"] });
    const request = host.model.requests.at(-1)!;
    const offered = toolNames(request).filter((name) => calls.some((call) => call.name === name));
    return { offered: offered.sort(), zebras: JSON.stringify(request.messages).match(/zebra/g)?.length ?? 0 };
  }
  expect(await seenBy("acme")).toEqual({ offered: ["payroll", "search_prices"], zebras: 3 });
  expect(await seenBy("other")).toEqual({ offered: [], zebras: 0 });
});
