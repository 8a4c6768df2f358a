import { isOpenAITool } from "@langchain/core/language_models/base";
import type { BindToolsInput } from "@langchain/core/language_models/chat_models";
import type { StructuredToolParams } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";

type Schema = Record<string, unknown>;

export interface ToolDefinition {
  name: string;
  description: string;
  parameters: Schema & { type: "object" };
}

/** A tool may be made anew for each call while its schema stays the same object. */
const portables = new WeakMap<object, ToolDefinition["parameters"]>();

export function toToolDefinition(tool: BindToolsInput): ToolDefinition {
  // LangChain's type allows any object, and it binds only its own tools and OpenAI's form.
  const given = isOpenAITool(tool)
    ? { ...tool.function, schema: tool.function.parameters ?? {} }
    : (tool as StructuredToolParams);
  const { name, description = "", schema } = given;
  let parameters = portables.get(schema);
  // LangChain would describe a zod schema's output, where every field that has a default is required.
  if (!parameters) portables.set(schema, (parameters = portable(toJsonSchema(schema, { io: "input" }))));
  return { name, description, parameters };
}

/**
 * Skills and MCP servers bring any JSON Schema, and a provider refuses the whole request over one tool's. OpenAI and
 * Anthropic want a plain object at the root, so alternatives there are told in words. The tool still validates its
 * input against the original.
 */
function portable(schema: Schema): ToolDefinition["parameters"] {
  const { $schema: _dialect, anyOf, oneOf, allOf, not, enum: values, ...root } = structuredClone(schema);
  const branches = [anyOf, oneOf, allOf].flat().filter(isObject);
  const properties = Object.assign({}, ...branches.map((branch) => branch.properties), root.properties);
  const rules = JSON.stringify({ anyOf, oneOf, allOf, not, enum: values });
  if (rules !== "{}") root.description = [root.description, `It must also match ${rules}`].join(" ").trim();
  const parameters = { ...root, type: "object" as const, properties };
  spellOut(parameters);
  return parameters;
}

/** Says "anything" with an empty schema: OpenAI wants `items` on every array, and Ollama cannot read `true`. */
function spellOut(node: Schema): void {
  const properties = isObject(node.properties) ? node.properties : {};
  for (const name of Object.keys(properties)) if (properties[name] === true) properties[name] = {};
  // zod writes this for every integer, and it tells a model nothing.
  if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
  if ([node.type].flat().includes("array")) node.items ??= {};
  for (const child of Object.values(node)) if (isObject(child)) spellOut(child);
}

function isObject(value: unknown): value is Schema {
  return typeof value === "object" && value !== null;
}
