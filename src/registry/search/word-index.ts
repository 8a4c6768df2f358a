import { LRUCache } from "lru-cache";
import { chunks } from "../../db/chunks.ts";
import type { Corpus, SearchDocument } from "./corpus.ts";
import { createDirectory } from "./directory.ts";
import { loadTerms } from "./load-terms.ts";
import { buildSegment, SEGMENT_SIZE } from "./segment.ts";
import type { SearchContext } from "./stored-analysis.ts";
import { createView, type Place, type View } from "./view.ts";

export interface Indexed<D extends SearchDocument> {
  documents: D[];
  view: View;
}

interface WordIndex {
  /** Indexes whatever is new in the corpus. */
  open<D extends SearchDocument>(corpus: Corpus<D>): Promise<Indexed<D>>;
}

const SMALL_SEGMENT = 128;
const MAX_SMALL_SEGMENTS = 8;
/** About 40 bytes for each. */
const MAX_VIEWED_DOCUMENTS = 500_000;
/** Runs that began before a change still search the revisions before it. */
const REVISIONS_KEPT = 3;

/** One index for every corpus of the process, in which a document that many of them have is held once. */
export function createWordIndex(context: SearchContext): WordIndex {
  const directory = createDirectory();
  const opening = new Map<string, Promise<Indexed<SearchDocument>>>();
  const opened = new LRUCache<string, Indexed<SearchDocument> & { series: string }>({
    maxSize: MAX_VIEWED_DOCUMENTS,
    sizeCalculation: ({ documents }) => Math.min(documents.length + 100, MAX_VIEWED_DOCUMENTS),
  });
  let latest: Indexed<SearchDocument> = { documents: [], view: createView([]) };
  const queues: Record<"small" | "large", Promise<unknown>> = { small: Promise.resolve(), large: Promise.resolve() };

  async function load<D extends SearchDocument>(corpus: Corpus<D>): Promise<Indexed<D>> {
    const documents = [...(await corpus.documents())];
    function finish(places: Place[]): Indexed<D> {
      const indexed = { documents, view: createView(places), series: corpus.series ?? corpus.key };
      opened.set(corpus.key, (latest = indexed));
      // The most recently used come first.
      const revisions = [...opened.entries()].filter(([, { series }]) => series === indexed.series);
      for (const [key] of revisions.slice(REVISIONS_KEPT)) opened.delete(key);
      return indexed;
    }
    const located = locate(documents);
    if (located.every((place) => place !== undefined)) return finish(located);

    // One at a time, so that corpora which overlap do not each index the same documents. Small jobs have their own
    // queue, so that one tenant's new skill does not wait for another's thousands.
    const size = located.filter((place) => !place).length < SMALL_SEGMENT ? "small" : "large";
    const extended = queues[size].then(async () => {
      const places = locate(documents);
      for (const numbers of chunks(toIndex(places), SEGMENT_SIZE)) {
        const part = numbers.map((number) => documents[number]!);
        const segment = buildSegment(await loadTerms(context, corpus, part));
        directory.add(segment, part);
        for (const [slot, number] of numbers.entries()) places[number] = { segment, slot };
      }
      const indexed = finish(places.filter((place) => place !== undefined));
      // What another job has indexed so far is in no view yet.
      if (opening.size === 1) {
        directory.keepOnly(new Set([...opened.values()].flatMap(({ view }) => [...view.numbers.keys()])));
      }
      return indexed;
    });
    queues[size] = extended.catch(() => {});
    return extended;
  }

  /** A new corpus is mostly the one before it, in the same order, and following that beats looking each one up. */
  function locate(documents: SearchDocument[]): (Place | undefined)[] {
    const before = latest.documents;
    let at = 0;
    return documents.map((document) => {
      if (before[at + 1] === document) at++;
      return before[at] === document ? latest.view.places[at++] : directory.find(document);
    });
  }

  return {
    async open<D extends SearchDocument>(corpus: Corpus<D>) {
      const { key } = corpus;
      if (!opened.has(key) && !opening.has(key)) {
        opening.set(
          key,
          load(corpus).finally(() => opening.delete(key)),
        );
      }
      // Equal keys mean the same documents, and so the same type.
      return (opened.get(key) ?? (await opening.get(key))) as Indexed<D>;
    },
  };
}

/** The documents with no place. Each publication adds a small segment, which costs every search a little, so those get merged. */
function toIndex(places: (Place | undefined)[]): number[] {
  const loose: number[] = [];
  places.forEach((place, number) => {
    if (!place || place.segment.size < SMALL_SEGMENT) loose.push(number);
  });
  const segments = new Set(loose.map((number) => places[number]?.segment));
  return segments.size > MAX_SMALL_SEGMENTS ? loose : loose.filter((number) => !places[number]);
}
