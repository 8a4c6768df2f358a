import { setTimeout as sleep } from "node:timers/promises";
import type { Arena } from "./arena.ts";
import { cpuMs, peakMegabytes } from "./process-tree.ts";
import { median, type Sample, type Series } from "./report.ts";
import type { Task } from "./scripted-model.ts";
import type { Contender, Server } from "./server.ts";
import { takeTurn, type TurnResult } from "./take-turn.ts";

export interface Load {
  /** Turns in progress at once. */
  clients?: number;
  pace?: Task["pace"];
  /** Clients begin turns for this long, or until each has begun `turns`. */
  seconds?: number;
  turns?: number;
  /** Every turn goes on in this thread, with the skill after the last one. Otherwise each starts a thread. */
  thread?: { id: string; turns: number };
}

/** A list as long as `List`. */
type ForEach<List, Item> = { [index in keyof List]: Item };

/** Whichever comes first. The clock plays no part, so a busy machine warms a server as much as a quiet one. */
const WARM_UP = { turns: 240, cpuMs: 30_000 };

/** Time for work that a server puts off until after its answer, such as stopping a sandbox. */
const SETTLE_MS = 700;

/** Starts the contenders and warms them in turns, since V8 drops compiled code from one that stands idle. */
export async function warmUp<const T extends readonly Contender[]>(
  arena: Arena,
  contenders: T,
): Promise<ForEach<T, Server>> {
  const servers: Server[] = [];
  for (const contender of contenders) servers.push(await arena.start(contender));
  const load = { clients: 4, turns: 3 };
  for (let turns = 0; turns < WARM_UP.turns; turns += load.clients * load.turns) {
    for (const server of servers) if (cpuMs(server.pid) < WARM_UP.cpuMs) await drive(arena, server, load);
  }
  return servers as ForEach<T, Server>;
}

/** Gives each its turn in every round, in rotating order, so that a drifting machine slows all alike. */
export async function interleave<const T extends readonly Contender[]>(
  entrants: T,
  rounds: number,
  sample: (entrant: T[number]) => Promise<Sample>,
): Promise<ForEach<T, Series>> {
  const series = entrants.map(({ name }): Series => ({ name, samples: [] }));
  for (let round = 0; round < rounds; round++) {
    for (let step = 0; step < entrants.length; step++) {
      const index = (round + step) % entrants.length;
      series[index]!.samples.push(await sample(entrants[index]!));
    }
  }
  return series as ForEach<T, Series>;
}

export async function race<const T extends readonly Contender[]>(
  arena: Arena,
  contenders: T,
  rounds: number,
  load: Load = {},
): Promise<ForEach<T, Series>> {
  const servers: Server[] = await warmUp<Contender[]>(arena, [...contenders]);
  return (await interleave(servers, rounds, (server) => measure(arena, server, load))) as ForEach<T, Series>;
}

export async function measure(arena: Arena, server: Server, load: Load): Promise<Sample> {
  const storedBefore = await server.storedBytes?.();
  const cpuBefore = cpuMs(server.pid);
  const started = performance.now();
  const turns = await drive(arena, server, load);
  const seconds = (performance.now() - started) / 1000;
  await sleep(SETTLE_MS);
  const cpu = cpuMs(server.pid) - cpuBefore;
  const stored = await server.storedBytes?.();
  const held = turns.flatMap(({ heldMs }) => heldMs).sort((a, b) => a - b);
  return {
    cpu: cpu / turns.length,
    latency: median(turns.map(({ ms }) => ms)),
    rate: turns.length / seconds,
    sent: median(turns.map(({ requestBytes }) => requestBytes.reduce((sum, bytes) => sum + bytes))) / 1000,
    firstRequest: median(turns.map(({ requestBytes }) => requestBytes[0]!)) / 1000,
    stored: stored === undefined ? undefined : (stored - storedBefore!) / turns.length / 1000,
    heldUsually: held[Math.floor(held.length * 0.99)],
    heldLongest: held.at(-1),
    memory: peakMegabytes(server.pid),
    ready: server.readyMs,
  };
}

export async function drive(arena: Arena, server: Server, load: Load): Promise<TurnResult[]> {
  const { clients = 1, pace, turns = Infinity, seconds = turns === Infinity ? 1.5 : Infinity, thread } = load;
  const deadline = performance.now() + seconds * 1000;
  const results: TurnResult[] = [];
  async function client(): Promise<void> {
    for (let turn = 0; turn < turns && performance.now() < deadline; turn++) {
      const skill = thread ? thread.turns++ % server.skills : Math.floor(Math.random() * server.skills);
      results.push(await takeTurn(server, arena.model.newTask(skill, pace), { thread: thread?.id }));
    }
  }
  await Promise.all(Array.from({ length: clients }, client));
  return results;
}
