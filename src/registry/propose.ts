import type { Owner } from "../access/caller.ts";
import type { FileContent } from "../skills/read-files.ts";
import { changeCatalog, nextVersion } from "./change.ts";
import { readGiven, skillFor, storeGiven } from "./given-skill.ts";
import type { RegistryParts } from "./parts.ts";
import { scopeOf } from "./scope.ts";

/** Stores what an agent proposes as a draft of its tenant's. The same files again give the same draft. */
export async function propose(
  parts: RegistryParts,
  { tenant, user }: Owner,
  files: FileContent[],
  { dryRun }: { dryRun?: boolean } = {},
): Promise<{ name: string; version: string }> {
  const given = await storeGiven(parts, await readGiven(parts, files));
  const scope = scopeOf({ tenant, user: "" });
  const { name } = given.skill.info;
  return changeCatalog(parts.db, { tenant, user, role: "chat", keyId: "" }, async ({ tx, save }) => {
    const skill = await skillFor(tx, scope, given);
    const same = await tx
      .selectFrom("skill_versions")
      .select("version")
      .where("skill_id", "=", skill.id)
      .where("content", "=", given.version.content)
      .where("status", "=", "draft")
      .executeTakeFirst();
    if (same) return { name, version: String(same.version) };
    const origin = JSON.stringify(user ? { user } : {});
    const next = nextVersion(skill, { ...given.version, status: "draft", source: "draft", origin });
    const version = String(next.version.version);
    if (!dryRun) await save(scope, [{ ...next, action: "proposed", detail: { version } }]);
    return { name, version };
  });
}
