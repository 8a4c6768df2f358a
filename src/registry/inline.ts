import type { Owner } from "../access/caller.ts";
import type { Database } from "../db/database.ts";
import { SkillhostError } from "../errors/skillhost-error.ts";
import type { FileContent } from "../skills/read-files.ts";
import { changeCatalog, nextVersion, withDefault } from "./change.ts";
import { type Given, readGiven, skillFor, storeGiven } from "./given-skill.ts";
import type { RegistryParts } from "./parts.ts";
import { scopeOf } from "./scope.ts";

/** Gives a thread skills of its own, all or none, and returns their names. Sending one again unchanged does nothing. */
export async function addInline(
  parts: RegistryParts,
  owner: Owner,
  threadId: string,
  skills: FileContent[][],
): Promise<string[]> {
  if (skills.length === 0) return [];
  const byName = new Map<string, Given>();
  for (const files of skills) {
    const given = await readGiven(parts, files);
    const { name } = given.skill.info;
    if (byName.has(name)) throw new SkillhostError(400, "invalid_skill", `Two inline skills are named "${name}".`);
    byName.set(name, given);
  }
  for (const given of byName.values()) await storeGiven(parts, given);
  const scope = scopeOf(owner, threadId);
  await changeCatalog(parts.db, null, async ({ tx, save }) => {
    for (const given of byName.values()) {
      const before = await skillFor(tx, scope, given);
      const seeded = `${given.version.content} inline`;
      if (before.seeded === seeded) continue;
      const row = { ...given.version, status: "published", source: "inline", origin: "{}" } as const;
      const { skill, version } = nextVersion({ ...before, seeded }, row);
      await save(scope, [{ skill: withDefault(skill, version.version), version, action: "inlined" }]);
    }
  });
  return [...byName.keys()];
}

/** For a thread that is being deleted; its id must never be used again. `collect` later removes the files. */
export async function deleteInline(db: Database, owner: Owner, threadId: string): Promise<void> {
  for (const table of ["catalog_scopes", "catalog_entries", "skills"] as const) {
    await db.deleteFrom(table).where("scope", "=", scopeOf(owner, threadId)).execute();
  }
}
