import type { SimpleCommandNode, TransformPlugin, WordNode } from "just-bash";
import { RUN_FILE } from "./shebang.ts";

type Redirection = SimpleCommandNode["redirections"][number];

const SPARE_DESCRIPTOR = 90;

const word = (value: string): WordNode => ({ type: "Word", parts: [{ type: "Literal", value }] });
const isPath = (name: WordNode | undefined): boolean => /"value":"[^"]*\//.test(JSON.stringify(name ?? ""));
const isExec = ({ name }: SimpleCommandNode): boolean => JSON.stringify(name) === JSON.stringify(word("exec"));

/** A command that is named by a path goes through `run-file`. */
function honourShebang(command: SimpleCommandNode): void {
  if (isExec(command) && isPath(command.args[0])) command.args.unshift(word(RUN_FILE));
  if (!command.name || !isPath(command.name)) return;
  command.args.unshift(command.name);
  command.name = word(RUN_FILE);
}

/** When `> file` fails, just-bash throws the whole script's output away. When `90> file` does, only that command fails. */
function openSafely(redirection: Redirection, index: number): Redirection[] {
  const { operator, fd, fdVariable, target } = redirection;
  const isPlain = (operator === ">" || operator === ">>") && !fdVariable && (fd ?? 1) <= 2;
  if (!isPlain || JSON.stringify(target).includes('"/dev/')) return [redirection];
  const spare = SPARE_DESCRIPTOR + index;
  return [
    { ...redirection, fd: spare },
    { ...redirection, fd: fd ?? 1, operator: ">&", target: word(String(spare)) },
  ];
}

function visit(node: unknown): void {
  if (typeof node !== "object" || node === null) return;
  Object.values(node).forEach(visit);
  // Compound commands have redirections of the same shape.
  const command = node as SimpleCommandNode;
  if (command.type === "SimpleCommand") honourShebang(command);
  if (command.redirections) command.redirections = command.redirections.flatMap(openSafely);
}

/** Mends, in the syntax tree, two places where just-bash differs from bash. */
export const rewrite: TransformPlugin = {
  name: "skillhost",
  transform({ ast }) {
    visit(ast);
    return { ast };
  },
};
