/** A skill or a passage. */
export interface SearchDocument {
  name: string;
  description: string;
  /** With the name, it identifies the description and the body. */
  digest: string;
}

/** All that one search may find. Nothing outside it affects a score. */
export interface Corpus<D extends SearchDocument> {
  /** Corpora with equal keys have the same documents. */
  key: string;
  /** What the revisions of one catalog or collection have in common. The index keeps only a few of them. */
  series?: string;
  documents(): Iterable<D> | Promise<Iterable<D>>;
  /** In the order given. */
  bodies(documents: D[]): Promise<string[]>;
}

export interface Match<D extends SearchDocument> {
  document: D;
  score: number;
}

export function identityOf({ digest, name }: Pick<SearchDocument, "digest" | "name">): string {
  return `${digest} ${name}`;
}
