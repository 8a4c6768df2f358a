import { firstMatch } from "./pattern.ts";
import { compileWithin, faultsWithin } from "./schema-validator.ts";
import { CHECK_MS, withinTime } from "./time-limit.ts";

const COMPILE_MS = 2000;

/** The checks that were too slow for the server's thread. */
export interface SlowCheck {
  match: typeof match;
  validate: typeof validate;
}

export function match({ pattern, text }: { pattern: string; text: string }): string | null | undefined {
  return withinTime(CHECK_MS, () => firstMatch(pattern, text));
}

export function validate({ schema, value }: { schema: Record<string, unknown>; value: unknown }): string[] {
  const compiled = compileWithin(COMPILE_MS, schema);
  if (!compiled) return [`the schema took more than ${COMPILE_MS} ms to compile: simplify it`];
  return (
    faultsWithin(CHECK_MS, compiled, value) ?? [
      `the schema took more than ${CHECK_MS} ms to check: simplify its patterns`,
    ]
  );
}
