import type { Command } from "commander";
import { defineAgents, findAgent } from "../agent/definition.ts";
import type { SearchHit } from "../registry/snapshot.ts";
import { withStore } from "../service/store.ts";
import { oneLine } from "../text/shorten.ts";
import { addCatalogOptions, callerOf, type CatalogOptions } from "./catalog-command.ts";
import { wholeNumber } from "./option-parsers.ts";

interface Options extends CatalogOptions {
  limit: number;
  agent?: string;
}

export function define(command: Command): void {
  addCatalogOptions(command)
    .argument("<query...>", "a request, some words or a skill's name")
    .option("--limit <count>", "the most skills to show", wholeNumber(1_000_000), 10)
    .option("--agent <name>", "search what this agent may use")
    .action(async (words: string[], options: Options) => {
      const { limit, agent, json } = options;
      const owner = callerOf(options);
      const { data, size } = await withStore(async ({ settings, registry }) => {
        const definition = findAgent(defineAgents(settings.config.agents), agent);
        const snapshot = definition.choose(await registry.snapshot({ owner }));
        return { data: await snapshot.search(words.join(" "), limit), size: snapshot.size };
      });
      if (json) console.log(JSON.stringify({ data }));
      else if (data.length > 0) console.log(data.map(describe).join("\n"));
      else
        console.error(size > 0 ? "No skill matches." : "There are no skills to search. Load some with skillhost seed.");
    });
}

function describe({ name, description, score }: SearchHit): string {
  return `${oneLine(name)} (${score.toFixed(2)})\n  ${oneLine(description)}`;
}
