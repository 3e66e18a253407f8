// Models fill in unused fields and confuse types. This coerces their arguments to what the schema expects.

import { z } from 'zod';
import { isRecord, parseJsonOr } from '../json.ts';
import { exceededJsonLimit } from '../limits.ts';
import { own } from '../text.ts';

export type JsonSchema = z.core.JSONSchema.JSONSchema;

const jsonSchemas = new WeakMap<z.ZodType, JsonSchema>();

export function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  let json = jsonSchemas.get(schema);
  if (!json) {
    json = z.toJSONSchema(schema, { io: 'input' });
    jsonSchemas.set(schema, json);
  }
  return json;
}

function isBlank(value: unknown): boolean {
  if (typeof value === 'string') return value.trim() === '';
  return value === null || value === undefined || (typeof value === 'object' && Object.keys(value).length === 0);
}

const DECIMAL = /^\s*-?\d+(\.\d+)?\s*$/;

function coerce(schema: JsonSchema, value: unknown): unknown {
  const takes = (type: string) => schema.type === type || schema.anyOf?.some((one) => one.type === type);
  if (typeof value === 'number' && schema.type === 'string') return String(value);
  if (isBlank(value)) return value;
  if (typeof value !== 'string') return takes('array') ? [value].flat() : value;
  if (takes('boolean') && /^(true|false)$/i.test(value)) return value.toLowerCase() === 'true';
  if ((takes('integer') || takes('number')) && DECIMAL.test(value)) return Number(value);
  if ((takes('object') || takes('array')) && exceededJsonLimit(value)) return value;
  if (takes('object')) return parseJsonOr(value, value);
  if (!takes('array')) return value;
  const list = parseJsonOr(value, undefined);
  return Array.isArray(list) ? list : [value];
}

/** A list item that was filled in only because the schema shows one, such as a file with no name and no content. */
const isPlaceholder = ({ required = [] }: JsonSchema, item: unknown): boolean =>
  isBlank(item) ||
  (isRecord(item) && required.length > 0 && required.every((key) => item[key] === '' || item[key] === null));

function coerceDeep(schema: JsonSchema | boolean | undefined, raw: unknown): unknown {
  if (typeof schema !== 'object') return raw;
  const value = coerce(schema, raw);
  const { items, properties, required = [] } = schema;
  if (Array.isArray(value) && isRecord(items)) {
    return value.filter((item) => !isPlaceholder(items, item)).map((item) => coerceDeep(items, item));
  }
  if (!isRecord(value) || !properties) return value;
  const fields = Object.entries(value).map(([key, inner]) => [key, coerceDeep(own(properties, key), inner)] as const);
  // A blank text is a real value where one is required, as in an empty file, or where the schema says `verbatim`.
  const keepsBlank = (key: string) => required.includes(key) || (own(properties, key) as JsonSchema)?.verbatim;
  return Object.fromEntries(
    fields.filter(([key, inner]) => !isBlank(inner) || (typeof inner === 'string' && keepsBlank(key))),
  );
}

/** Drops `null`, blank strings, `[]` and `{}`; reads "10" as 10, "true" as true, and JSON text as what it holds. */
export function coerceArguments(schema: z.ZodType, args: unknown): unknown {
  const value = coerceDeep(jsonSchemaOf(schema), args);
  return isBlank(value) ? {} : value;
}
