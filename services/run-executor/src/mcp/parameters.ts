import { isRecord } from '@brood/shared';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { flatten, type Schema } from '../model/flatten-schema.ts';

/** About 25,000 tokens, which would be sent with every model call. */
const MAX_SCHEMA_CHARS = 100_000;

/** Keywords whose value is a schema or a list of them, and those whose value maps names to schemas. */
const NESTING = [
  'items',
  'prefixItems',
  'additionalProperties',
  'anyOf',
  'oneOf',
  'allOf',
  'not',
  'if',
  'then',
  'else',
];
const NAMING = ['properties', 'patternProperties', '$defs', 'definitions'];
/** Drafts 3 and 4 have these as flags, which makes a schema invalid today. */
const FORMER_FLAGS = ['required', 'exclusiveMinimum', 'exclusiveMaximum'];

const mapValues = (record: Schema, change: (value: unknown) => unknown) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));

const ajv = new Ajv2020();

/**
 * A tool's input schema in the form that every provider loads: valid draft 2020-12, with a plain object at the top.
 * It may allow more than the original. The server still checks what it is sent.
 */
export function portableSchema(original: Schema): Schema {
  if (JSON.stringify(original).length > MAX_SCHEMA_CHARS) {
    throw new Error(`its input schema has over ${MAX_SCHEMA_CHARS} characters`);
  }
  const schema = flatten(modernize(original) as Schema);
  if (!ajv.validateSchema(schema)) throw new Error(ajv.errorsText(ajv.errors?.slice(0, 1), { dataVar: 'inputSchema' }));
  return schema;
}

function modernize(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(modernize);
  if (!isRecord(value)) return value;
  const { $schema: _draft, ...schema } = value;
  for (const key of NESTING) if (key in schema) schema[key] = modernize(schema[key]);
  for (const key of NAMING) if (isRecord(schema[key])) schema[key] = mapValues(schema[key], modernize);
  for (const key of FORMER_FLAGS) if (typeof schema[key] === 'boolean') delete schema[key];
  // Go writes an empty list as null.
  if (schema.required === null) delete schema.required;
  if (Array.isArray(schema.items)) {
    if (schema.items.length > 0) schema.prefixItems = schema.items;
    schema.items = {};
  }
  // OpenAI refuses an array without `items`.
  if ([schema.type].flat().includes('array')) schema.items ??= {};
  return schema;
}
