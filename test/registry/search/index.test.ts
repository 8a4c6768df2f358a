import fc from "fast-check";
import { pino } from "pino";
import { expect, test } from "vitest";
import { createSearchEngine } from "../../../src/registry/search/search-engine.ts";
import { collectSearchData } from "../../../src/registry/search/stored-analysis.ts";
import { testDatabase } from "../../support/database.ts";
import { testRegistry } from "../../support/registry.ts";
import { gate } from "../../support/script.ts";
import { catalog } from "./catalog.ts";

const log = pino({ enabled: false });
const WORDS = ["apple", "boat", "cloud", "drum", "eagle", "flute", "grape"];

function documentOf(id: number) {
  const body = WORDS.flatMap((word, at) => Array((id * 31) % (at + 2)).fill(word)).join(" ");
  return { name: `skill-${id}`, digest: `digest-${id}`, description: WORDS[id % 7]!, body: `${body} marker${id}` };
}

function corpusOf(key: string, documents: ReturnType<typeof documentOf>[], read: string[] = []) {
  return {
    key,
    documents: () => documents,
    async bodies(wanted: typeof documents) {
      read.push(...wanted.map(({ name }) => name));
      return wanted.map(({ body }) => body);
    },
  };
}

const range = (count: number) => Array.from({ length: count }, (_, id) => documentOf(id));

test("a body is read once, whatever searches at once and whichever process", async () => {
  const db = await testDatabase();
  const read: string[] = [];
  const documents = range(1100);
  const engine = createSearchEngine({ db, log });
  const [hits] = await Promise.all(
    ["a", "a", "b"].map((key) => engine.search(corpusOf(key, documents, read), "marker1099", 3)),
  );
  expect(hits![0]!.document.name).toBe("skill-1099");

  const restarted = createSearchEngine({ db, log });
  expect(await restarted.search(corpusOf("a", documents, read), "marker1099", 3)).toEqual(hits);
  expect(read).toHaveLength(1100);
  await restarted.search(corpusOf("c", [...documents, documentOf(5000)], read), "apple", 3);
  expect(read.slice(1100)).toEqual(["skill-5000"]);
});

test("an index that has followed many changes ranks like one built afresh", async () => {
  const db = await testDatabase();
  const engine = createSearchEngine({ db, log });
  let documents = range(140);
  const change = fc.record({ at: fc.nat(100), removed: fc.nat(3), added: fc.nat(3) });
  for (const [step, { at, removed, added }] of fc.sample(change, { seed: 1, numRuns: 40 }).entries()) {
    const fresh = Array.from({ length: added }, (_, n) => documentOf(1000 + step * 3 + n));
    documents = documents.toSpliced(at, removed, ...fresh);
    const corpus = corpusOf(`step ${step}`, documents);
    const expected = await createSearchEngine({ db, log }).search(corpus, "cloud drum grape", 500);
    expect(await engine.search(corpus, "cloud drum grape", 500)).toEqual(expected);
  }
});

test("the same files under two names are two documents", async () => {
  const engine = createSearchEngine({ db: await testDatabase(), log });
  const corpus = corpusOf(
    "a",
    ["north", "south"].map((name) => ({ ...documentOf(1), name })),
  );
  expect((await engine.search(corpus, "go south", 5)).map(({ document }) => document.name)).toEqual(["south"]);
});

test("a failure to read bodies fails that search alone", async () => {
  const engine = createSearchEngine({ db: await testDatabase(), log });
  const corpus = corpusOf("a", range(3));
  const broken = { ...corpus, bodies: () => Promise.reject(new Error("connection lost")) };
  await expect(engine.search(broken, "marker2", 1)).rejects.toThrow("connection lost");
  expect(await engine.search(corpus, "marker2", 1)).toMatchObject([{ document: { name: "skill-2" } }]);
});

test("one new document is found while another corpus's thousands are being indexed", async () => {
  const engine = createSearchEngine({ db: await testDatabase(), log });
  const [reading, held] = [gate(), gate()];
  const large = corpusOf("large", range(200));
  const slow = engine.search(
    { ...large, bodies: (some) => (reading.open(), held.opened.then(() => large.bodies(some))) },
    "marker7",
    1,
  );
  await reading.opened;
  expect(await engine.search(corpusOf("small", [documentOf(9000)]), "marker9000", 1)).toHaveLength(1);
  held.open();
  expect(await slow).toMatchObject([{ document: { name: "skill-7" } }]);
});

test("closing ends the building of an index", async () => {
  const engine = createSearchEngine({ db: await testDatabase(), log });
  const read: string[] = [];
  engine.warm(corpusOf("a", range(20_000), read));
  await engine.close();
  expect(read.length).toBeLessThan(20_000);
});

test("collecting removes only the data of what is no longer stored", async () => {
  const { db, snapshot } = await testRegistry(catalog);
  await snapshot.search("pdf", 1);
  await createSearchEngine({ db, log }).search(corpusOf("gone", range(3)), "apple", 1);
  await collectSearchData(db);
  const rows = await db.selectFrom("search_data").select("name").execute();
  expect(rows.map(({ name }) => name).sort()).toEqual([...snapshot.entries()].map(({ name }) => name));
});

test("the index lets go of a catalog's old revisions, and keeps other catalogs", async () => {
  const engine = createSearchEngine({ db: await testDatabase(), log });
  const listed: string[] = [];
  const search = (series: string, revision: number) => {
    const key = `${series}${revision}`;
    const corpus = { ...corpusOf(key, []), series, documents: () => (listed.push(key), range(revision)) };
    return engine.search(corpus, "marker0", 1);
  };
  await search("other", 1);
  for (const revision of [1, 2, 3, 4]) await search("shared", revision);
  listed.length = 0;
  for (const [series, revision] of [
    ["other", 1],
    ["shared", 4],
    ["shared", 1],
  ] as const)
    expect(await search(series, revision)).toMatchObject([{ document: { name: "skill-0" } }]);
  expect(listed).toEqual(["shared1"]);
  await engine.close();
});
