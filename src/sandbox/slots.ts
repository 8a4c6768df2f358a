import type { SandboxThread } from "./thread-sandbox.ts";

/** Runs `work` when there is room for this party. A cancel while it waits rejects with the signal's reason. */
export type InSlot = <T>(thread: SandboxThread, signal: AbortSignal, work: () => Promise<T>) => Promise<T>;

/** How much each tenant and each user has of something that all share. */
class Shares {
  private readonly counts = new Map<string, number>();
  private free: number;

  constructor(size: number) {
    this.free = size;
  }

  of(key: string): number {
    return this.counts.get(key) ?? 0;
  }

  /** A user gets no more than is left for the others, and a tenant 7 times that. So some is always left for a newcomer. */
  hasRoomFor({ tenant, user }: Party): boolean {
    return this.of(user) < this.free && this.of(tenant) < 7 * this.free;
  }

  add({ tenant, user }: Party, amount: 1 | -1): void {
    this.free -= amount;
    for (const key of [tenant, user]) {
      if (this.of(key) + amount === 0) this.counts.delete(key);
      else this.counts.set(key, this.of(key) + amount);
    }
  }
}

interface Party {
  tenant: string;
  user: string;
}

/** A limit on work at once that is shared fairly. `refusal` is thrown when no more of a party's work may wait. */
export function fairSlots(size: number, maxWaiting: number, refusal: () => Error): InSlot {
  const running = new Shares(size);
  const queued = new Shares(maxWaiting);
  const waiting = new Map<Party, () => void>();

  /** The party that has least goes first, and of equals the one that has waited longest. */
  function startNext(): void {
    const load = ({ tenant, user }: Party): number => running.of(tenant) * size + running.of(user);
    let next: Party | undefined;
    for (const party of waiting.keys())
      if (running.hasRoomFor(party) && (!next || load(party) < load(next))) next = party;
    if (!next) return;
    waiting.get(next)?.();
    startNext();
  }

  function wait(party: Party, signal: AbortSignal): Promise<void> {
    if (!queued.hasRoomFor(party)) throw refusal();
    queued.add(party, 1);
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        waiting.delete(party);
        queued.add(party, -1);
        signal.removeEventListener("abort", cancel);
      };
      const cancel = (): void => (leave(), reject(signal.reason));
      signal.addEventListener("abort", cancel);
      waiting.set(party, () => (leave(), running.add(party, 1), resolve()));
    });
  }

  return async ({ id, tenant, user }, signal, work) => {
    signal.throwIfAborted();
    const party = { tenant: JSON.stringify([tenant]), user: JSON.stringify([tenant, user || id]) };
    if (running.hasRoomFor(party)) running.add(party, 1);
    else await wait(party, signal);
    try {
      return await work();
    } finally {
      running.add(party, -1);
      startNext();
    }
  };
}
