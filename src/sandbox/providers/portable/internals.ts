import type { Bash, Command, ResolvedCommandContext } from "just-bash";

/**
 * just-bash drops all output when its signal aborts, but keeps it when a limit is passed. Stopping a command with its
 * output so far therefore takes these two private fields. The tests show if an upgrade moves them.
 */
interface Internals {
  limits: object;
  commands: Map<string, Command>;
}

const internalsOf = (bash: Bash): Internals => bash as unknown as Internals;

/** The shell asks before each command, and ends with an error about its command count once the answer is true. */
export function stopWhen(bash: Bash, shouldStop: () => boolean): void {
  Object.defineProperty(internalsOf(bash).limits, "maxCommandCount", { get: () => (shouldStop() ? 0 : Infinity) });
}

export function builtIn(bash: Bash, name: string): Command {
  const command = internalsOf(bash).commands.get(name);
  if (!command) throw new Error(`just-bash has no ${name}.`);
  return command;
}

/** Not a copy, since reading `stdin` counts as consuming it. */
export function changed(
  context: ResolvedCommandContext,
  changes: Partial<ResolvedCommandContext>,
): ResolvedCommandContext {
  return Object.create(context, Object.getOwnPropertyDescriptors(changes));
}
