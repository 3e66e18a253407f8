import type { z } from 'zod';
import { isRecord } from '../json.ts';
import { type JsonSchema, jsonSchemaOf } from '../validation/coerce-arguments.ts';

/**
 * Keeps to the part of JSON Schema that OpenAI, Anthropic, Gemini and llama.cpp all load. Bounds and patterns are
 * still enforced when the tool is called, and what becomes a string here is read back by `coerceArguments`.
 */
function plain(schema: JsonSchema, top = false): JsonSchema {
  const { type, description, properties, required, items, anyOf } = schema;
  const base = description ? { description } : {};
  if (anyOf) {
    const values = anyOf.flatMap((one) => (one.type === 'boolean' ? [true, false] : (one.enum ?? [one.const])));
    return { type: 'string', enum: values.map(String), ...base };
  }
  if (type === 'array' && isRecord(items)) return { type, items: plain(items), ...base };
  if (type !== 'object') {
    const values = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
    return { type, ...(values && { enum: values }), ...base };
  }
  if (!properties && !top) return { type: 'string', ...base };
  const shown = Object.entries(properties ?? {}).filter(([, field]) => !(isRecord(field) && field.hiddenFromModels));
  const fields = shown.map(([name, field]) => [name, plain(field as JsonSchema)]);
  return { type, properties: Object.fromEntries(fields), ...(required && { required }), ...base };
}

/** A tool's parameters as a model is shown them, less those in `hidden`. */
export function plainSchema(schema: z.ZodType, hidden: readonly string[] = []): Record<string, unknown> {
  const json = jsonSchemaOf(schema);
  const offered = Object.entries(json.properties ?? {}).filter(([name]) => !hidden.includes(name));
  return plain({ ...json, properties: Object.fromEntries(offered) }, true);
}

/** llama.cpp writes a bound out as repetitions in a grammar, and refuses a grammar with too many. */
const MAX_SHOWN_BOUND = 100;
const BOUND = /^(min|max)(Length|Items)$/;
const HOLDS_NAMED_SCHEMAS = ['properties', 'patternProperties', 'dependentSchemas', '$defs', 'definitions'];
const HOLDS_DATA = ['const', 'enum', 'default', 'examples'];

/**
 * Someone else's schema, with its patterns and large bounds moved into descriptions, where no provider refuses them.
 * `root` is where the schema will sit in the tool's parameters, whose top keeps its definitions.
 */
export function loadableSchema(schema: Record<string, unknown>, root: string): Record<string, unknown> {
  const inner = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(inner);
    return isRecord(value) ? loadableSchema(value, root) : value;
  };
  const shown = (key: string, value: unknown): unknown => {
    if (key === '$ref') return String(value).replace(/^#(?=$|\/(?!\$defs\/|definitions\/))/, root);
    if (HOLDS_NAMED_SCHEMAS.includes(key) && isRecord(value))
      return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, inner(field)]));
    return HOLDS_DATA.includes(key) ? value : inner(value);
  };
  const { kept = [], worded = [] } = Object.groupBy(Object.entries(schema), ([key, value]) =>
    key === 'pattern' || (BOUND.test(key) && Number(value) > MAX_SHOWN_BOUND) ? 'worded' : 'kept',
  );
  const description = [schema.description, ...worded.map(([key, value]) => `(${key}: ${value})`)].join(' ').trim();
  return {
    ...Object.fromEntries(kept.map(([key, value]) => [key, shown(key, value)])),
    ...(description && { description }),
  };
}
