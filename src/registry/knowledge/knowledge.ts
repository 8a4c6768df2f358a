import type { Database } from "../../db/database.ts";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import type { Corpus, SearchDocument } from "../search/corpus.ts";
import type { SearchEngine } from "../search/search-engine.ts";
import type { Passage } from "./passages.ts";

export interface PassageHit extends Passage {
  /** Of the document, relative to the collection's folder. */
  path: string;
  score: number;
}

export interface Knowledge {
  /** Searches the tenant's own collection of that name, or else the shared one, as it is now. */
  search(request: { tenant: string; collection: string; query: string; limit: number }): Promise<PassageHit[]>;
}

/** A seed replaced the collection while it was being read. */
class Replaced extends Error {}

export function createKnowledge(db: Database, engine: SearchEngine): Knowledge {
  async function textsOf(documents: SearchDocument[]): Promise<string[]> {
    const digests = documents.map(({ digest }) => digest);
    if (digests.length === 0) return [];
    const rows = await db
      .selectFrom("knowledge_passages")
      .select(["digest", "text"])
      .where("digest", "in", digests)
      .execute();
    const texts = new Map(rows.map(({ digest, text }) => [digest, text]));
    if (digests.some((digest) => !texts.has(digest))) throw new Replaced("The documents have been replaced.");
    return digests.map((digest) => texts.get(digest)!);
  }

  async function corpusOf(tenant: string, name: string): Promise<Corpus<SearchDocument>> {
    const visible = db
      .selectFrom("knowledge_collections")
      .select(["tenant", "digest"])
      .where("tenant", "in", [tenant, ""])
      .where("name", "=", name)
      .orderBy("tenant", "desc");
    const collection = await visible.executeTakeFirst();
    if (!collection) {
      const message = `There are no documents named "${name}". Add the folder under knowledge: in the manifest, and seed.`;
      throw new SkillhostError(404, "not_found", message);
    }
    return {
      key: `knowledge ${collection.digest}`,
      series: JSON.stringify(["knowledge", collection.tenant, name]),
      bodies: textsOf,
      async documents() {
        const documents = await db
          .selectFrom("knowledge_passages")
          .select(["digest", "path as name", "heading as description"])
          .where("tenant", "=", collection.tenant)
          .where("collection", "=", name)
          .orderBy("position")
          .execute();
        if ((await visible.executeTakeFirst())?.digest !== collection.digest) throw new Replaced();
        return documents;
      },
    };
  }

  return {
    async search({ tenant, collection, query, limit }) {
      for (;;) {
        try {
          const matches = await engine.search(await corpusOf(tenant, collection), query, limit);
          const texts = await textsOf(matches.map(({ document }) => document));
          return matches.map(({ document: { name, description }, score }, at) => ({
            path: name,
            heading: description,
            text: texts[at]!,
            score,
          }));
        } catch (error) {
          if (!(error instanceof Replaced)) throw error;
        }
      }
    },
  };
}
