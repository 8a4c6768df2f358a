import { LRUCache } from "lru-cache";
import picomatch from "picomatch";
import { byName } from "../text/order.ts";
import type { ContentReader } from "./content-reader.ts";
import { countNames, flattened, type Layer, lookUp, merged } from "./layer.ts";
import { withoutRevisions } from "./scope-layers.ts";
import type { SearchEngine } from "./search/search-engine.ts";
import type { CatalogEntry, Scan, Snapshot } from "./snapshot.ts";

export interface Stack {
  revision: number;
  memory: string;
  layers: readonly Layer[];
}

export interface LayeredSnapshot extends Snapshot {
  with(versions: CatalogEntry[]): LayeredSnapshot;
  /** Starts building its search index in the background. */
  warm(): void;
}

/** Gives the function that shows a stack of layers as one snapshot. */
export function createStacker(
  contents: ContentReader,
  scan: Scan,
  engine: SearchEngine,
): (stack: Stack) => LayeredSnapshot {
  const selections = new LRUCache<string, Layer>({ max: 2000, maxSize: 1_000_000, sizeCalculation: weigh });

  function select(layer: Layer, patterns: string[]): Layer {
    const key = layer.key + JSON.stringify(patterns);
    let selection = selections.get(key);
    if (!selection) {
      const matches = nameMatcher(patterns);
      const entries = layer.entries.filter(({ name }) => matches(name));
      selection = entries.length === layer.entries.length ? layer : { key, entries };
      selections.set(key, selection);
    }
    return selection;
  }

  return function snapshotOf(stack): LayeredSnapshot {
    const layers = stack.layers.filter(({ entries }) => entries.length > 0);
    const key = layers.map((layer) => layer.key).join(" ");
    const corpus = {
      key,
      get series() {
        return withoutRevisions(key);
      },
      documents: (): CatalogEntry[] => flattened(layers).filter((entry) => entry.modelInvocable),
      bodies: (entries: CatalogEntry[]) => contents.bodies(entries.map((entry) => entry.content)),
    };
    let size: number | undefined;
    return {
      revision: stack.revision,
      memory: stack.memory,
      key,
      get size() {
        return (size ??= countNames(layers));
      },
      get: (name) => lookUp(layers, name),
      entries: () => merged(layers),
      async open(name) {
        const entry = lookUp(layers, name);
        return entry && { ...entry, ...(await contents.open(entry.content)) };
      },
      scan,
      select: (patterns) => snapshotOf({ ...stack, layers: layers.map((layer) => select(layer, patterns)) }),
      with(versions) {
        const entries = versions.toSorted(byName);
        const key = entries.map(({ id, version, content }) => `${id}@${version}:${content}`).join();
        return snapshotOf({ ...stack, layers: [...layers, { key, entries }] });
      },
      async search(query, limit) {
        const hits = await engine.search(corpus, query, limit);
        return hits.map(({ document: { name, description }, score }) => ({ name, description, score }));
      },
      warm: () => engine.warm(corpus),
    };
  };
}

function weigh(layer: Layer): number {
  return layer.entries.length + 1;
}

function nameMatcher(patterns: string[]): (name: string) => boolean {
  const anyOf = (globs: string[]): ((name: string) => boolean) => picomatch(globs.filter(Boolean), { dot: true });
  const included = anyOf(patterns.filter((pattern) => !pattern.startsWith("!")));
  const excluded = anyOf(patterns.filter((pattern) => pattern.startsWith("!")).map((pattern) => pattern.slice(1)));
  return (name) => included(name) && !excluded(name);
}
