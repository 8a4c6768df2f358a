import { type Caller, operator, type Owner, requireAdmin } from "../../access/caller.ts";
import type { Database } from "../../db/database.ts";
import type { SkillRow } from "../../db/tables/catalog.ts";
import { notFound, SkillhostError } from "../../errors/skillhost-error.ts";
import { everyone, ownerOf, type Scope, scopeOf, scopesSeenBy } from "../scope.ts";
import type { ScopeName } from "./views.ts";

export function scopeNamed(caller: Caller, name: ScopeName): Scope {
  if (name === "user" && !caller.user) {
    throw new SkillhostError(400, "user_required", "A personal skill belongs to a user. Name one with `user`.");
  }
  return scopeOf({ shared: everyone, tenant: { tenant: caller.tenant, user: "" }, user: caller }[name]);
}

export function nameOfScope(scope: Scope): ScopeName {
  const { tenant, user } = ownerOf(scope);
  return user ? "user" : tenant ? "tenant" : "shared";
}

/** Only those who may change a skill see where it comes from, its diagnostics and its evals/. */
export function maintains({ role }: Caller, scope: Scope): boolean {
  return role === "operator" || (role === "admin" && scope !== scopeOf(everyone));
}

export function requireWriter(caller: Caller, scope: Scope): void {
  requireAdmin(caller);
  if (!maintains(caller, scope)) {
    const message =
      "Only the operator changes a shared skill. To replace it for your tenant, upload a skill of the same name.";
    throw new SkillhostError(403, "operator_required", message);
  }
}

/** The skills with this id or name that the caller may see: active before others, then the narrowest scope first. */
export async function findSkills(db: Database, caller: Caller, ref: string): Promise<[SkillRow, ...SkillRow[]]> {
  const scopes = scopesSeenBy(caller);
  const skills = db.selectFrom("skills").selectAll();
  const rows = await skills
    .where("id", "=", ref)
    .unionAll(skills.where("scope", "in", scopes).where("name", "=", ref))
    .execute();
  const weight = ({ scope, status }: SkillRow): number => scopes.indexOf(scope) + (status === "active" ? 10 : 0);
  const [first, ...rest] = rows
    .filter(({ scope }) => scopes.includes(scope))
    .filter(({ status, enabled }) => caller.role !== "chat" || (status === "active" && enabled))
    .sort((a, b) => weight(b) - weight(a));
  if (!first) throw notFound(`The skill ${ref}`);
  return [first, ...rest];
}

/** The skill that a change is to be made to. */
export async function findWritable(db: Database, caller: Caller, ref: string): Promise<SkillRow> {
  requireAdmin(caller);
  const [skill] = await findSkills(db, caller, ref);
  requireWriter(caller, skill.scope);
  if (caller.role === "operator" && skill.id !== ref && isWiderThanNamed(caller, skill.scope)) {
    const message = `${ref} is a ${nameOfScope(skill.scope)} skill, so the change would reach others than ${caller.user || caller.tenant}. If that is meant, name it by its id, ${skill.id}.`;
    throw new SkillhostError(409, "wider_scope", message);
  }
  return skill;
}

/** `disable pdf --tenant acme` is meant for that tenant, and must not take a shared skill from all the others. */
export function isWiderThanNamed(named: Owner, scope: Scope): boolean {
  return ![scope, scopeOf(operator)].includes(scopeOf(named));
}
