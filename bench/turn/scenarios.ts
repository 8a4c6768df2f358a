import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { type Arena, mainFile } from "./arena.ts";
import { openStreams } from "./open-streams.ts";
import { protocols } from "./protocols.ts";
import { drive, interleave, measure, race, warmUp } from "./race.ts";
import { printRatio, printTable, printValue, type Sample } from "./report.ts";
import type { Contender } from "./server.ts";

export interface Options {
  rounds: number;
  postgres: string | undefined;
}

export interface Scenario {
  title: string;
  run(arena: Arena, options: Options): Promise<void>;
}

export const scenarios: Record<string, Scenario> = {
  standard: {
    title: "The standard turn, 100 skills",
    async run(arena, { rounds }) {
      const all = await race(
        arena,
        [await arena.skillhost(), await arena.peer("stock"), await arena.peer("tutorial")],
        rounds,
      );
      const [ours, stock, tutorial] = all;
      printTable(all, ["cpu", "latency", "sent", "stored"]);
      printRatio("cpu", ours, stock, { atMost: 1 / 2 });
      printRatio("cpu", ours, tutorial, { atMost: 1 / 8 });
      printRatio("latency", ours, stock);
    },
  },

  postgres: {
    title: "The standard turn on PostgreSQL, whose own CPU is not counted",
    async run(arena, { rounds, postgres }) {
      if (!postgres) return console.log("Skipped: give a server with --postgres URL.");
      const all = await race(
        arena,
        [await arena.skillhost({ postgres }), await arena.peer("stock", { postgres })],
        rounds,
      );
      printTable(all, ["cpu", "latency", "stored"]);
      printRatio("cpu", all[0], all[1], { atMost: 1 / 4 });
      printRatio("stored", all[0], all[1], { atMost: 1 / 8 });
    },
  },

  concurrent: {
    title: "16 at once",
    async run(arena, { rounds }) {
      const all = await race(arena, [await arena.skillhost(), await arena.peer("stock")], rounds, {
        clients: 16,
        seconds: 3,
      });
      printTable(all, ["rate", "cpu", "latency"]);
      printRatio("rate", all[0], all[1], { atLeast: 2 });
    },
  },

  paced: {
    title: "Chunks 5 ms apart, 16 at once",
    async run(arena, { rounds }) {
      const load = { clients: 16, turns: 2, pace: () => sleep(5) };
      const all = await race(arena, [await arena.skillhost(), await arena.peer("stock")], rounds, load);
      printTable(all, ["cpu", "latency", "heldUsually", "heldLongest"]);
      printRatio("cpu", all[0], all[1], { atMost: 1 / 2 });
      printValue("heldLongest", all[0], { atMost: 20 });
    },
  },

  "long-thread": {
    title: "Turn 50 of one thread, as the mean of turns 46 to 54, each with another skill",
    async run(arena, { rounds }) {
      const servers = await warmUp(arena, [await arena.skillhost(), await arena.peer("stock")]);
      const first = { name: "skillhost, turn 1", samples: [] as Sample[] };
      const all = await interleave(servers, Math.ceil(rounds / 2), async (server) => {
        if (server === servers[0]) first.samples.push(await measure(arena, server, { turns: 9 }));
        const thread = { id: randomUUID(), turns: 0 };
        await drive(arena, server, { thread, turns: 45 });
        return measure(arena, server, { thread, turns: 9 });
      });
      printTable([...all, first], ["cpu", "latency", "sent", "stored"]);
      printRatio("cpu", all[0], all[1], { atMost: 1 / 2 });
      printRatio("stored", all[0], first, { atMost: 2 });
    },
  },

  thousand: {
    title: "1,000 skills",
    async run(arena, { rounds }) {
      const skills = 1000;
      const all = await race(arena, [await arena.skillhost({ skills }), await arena.peer("stock", { skills })], rounds);
      printTable(all, ["cpu", "latency", "sent"]);
      printRatio("cpu", all[0], all[1], { atMost: 1 / 6 });
      printRatio("sent", all[0], all[1], { atMost: 1 / 10 });
    },
  },

  streams: {
    title: "1,000 open streams, each with two chunks a second",
    async run(arena, { rounds }) {
      const [series] = await interleave([await arena.skillhost()], Math.ceil(rounds / 2), async (contender) => {
        const server = await arena.start(contender);
        return openStreams(arena, server, 1000).finally(() => server.stop());
      });
      printValue("memory", series, { atMost: 600 });
      printValue("health", series, { atMost: 50 });
    },
  },

  "start-up": {
    title: "Start-up, with 100 skills in the store",
    async run(arena, { rounds }) {
      const ours = await arena.skillhost();
      const all = await interleave([ours, await arena.peer("stock")], rounds, (contender) =>
        startOnce(arena, contender),
      );
      printTable(all, ["ready", "firstAnswer"]);
      printRatio("ready", all[0], all[1], { atMost: 1 });
      printRatio("firstAnswer", all[0], all[1]);
      const commands = [["--help"], ["check", arena.catalog(1)]].map((args) => ({ ...ours, name: args[0]!, args }));
      for (const series of await interleave(commands, rounds, runCommand))
        printValue("command", series, { atMost: 300 });
    },
  },

  sizes: {
    title: "skillhost from 10 to 10,000 skills",
    async run(arena, { rounds }) {
      const sized = async (skills: number): Promise<Contender> => ({
        ...(await arena.skillhost({ skills })),
        name: `${skills} skills`,
      });
      const contenders = [await sized(10), await sized(100), await sized(1000), await sized(10_000)] as const;
      const starts = await interleave(contenders, rounds, (contender) => startOnce(arena, contender));
      const turns = await race(arena, contenders, rounds);
      printTable(turns, ["cpu", "latency", "firstRequest", "memory"]);
      printTable(starts, ["ready", "firstAnswer"]);
      printRatio("cpu", turns[3], turns[1], { atMost: 1.25 });
      printValue("firstRequest", turns[3], { atMost: 40 });
      printValue("memory", turns[3], { atMost: 400 });
      printRatio("ready", starts[3], starts[1], { atMost: 2 });
    },
  },

  protocols: {
    title: "The standard turn through each protocol",
    async run(arena, { rounds }) {
      const contenders: Contender[] = [];
      for (const [name, protocol] of Object.entries(protocols))
        contenders.push({ ...(await arena.skillhost()), name, protocol });
      const all = await race(arena, contenders, rounds);
      printTable(all, ["cpu", "latency"]);
      for (const series of all.slice(1)) printRatio("cpu", series, all[0]!, { atMost: 1.2 });
    },
  },
};

/** The first answer is timed too, so that work which is only put off until then still shows. */
async function startOnce(arena: Arena, contender: Contender): Promise<Sample> {
  const server = await arena.start(contender);
  const [turn] = await drive(arena, server, { turns: 1 });
  await server.stop();
  return { ready: server.readyMs, firstAnswer: server.readyMs + turn!.ms };
}

async function runCommand({ args, cwd, env }: Contender): Promise<Sample> {
  const started = performance.now();
  await promisify(execFile)(process.execPath, [mainFile, ...args], { cwd, env });
  return { command: performance.now() - started };
}
