import { isDeepStrictEqual } from 'node:util';
import { fieldsOf, isRecord, own } from '@brood/shared';

export type Schema = Record<string, unknown>;

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Anthropic and OpenAI refuse alternatives at the top, so their properties are offered side by side. */
export function flatten(root: Schema): Schema {
  const { $ref: _ref, allOf: _all, anyOf: _any, oneOf: _one, not: _not, enum: _enum, ...rest } = root;
  const partsOf = (list: unknown[]) => list.map((part) => dereference(part, root));
  const always = [root, ...partsOf([{ $ref: root.$ref }, ...listOf(root.allOf)])];
  const either = partsOf([...listOf(root.anyOf), ...listOf(root.oneOf)]);

  const forms = new Map<string, unknown[]>();
  for (const { properties } of [...always, ...either]) {
    for (const [name, form] of Object.entries(fieldsOf(properties))) {
      const known = forms.get(name) ?? [];
      if (!known.some((each) => isDeepStrictEqual(each, form))) forms.set(name, [...known, form]);
    }
  }
  const properties = [...forms].map(([name, each]) => [name, each.length > 1 ? { anyOf: each } : each[0]]);
  const inEveryCase = listOf(either[0]?.required).filter((name) =>
    either.every(({ required }) => listOf(required).includes(name)),
  );
  const required = [...new Set([...always.flatMap((part) => listOf(part.required)), ...inEveryCase])];
  return {
    ...rest,
    type: 'object',
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
  };
}

function dereference(part: unknown, root: Schema): Schema {
  if (!isRecord(part)) return {};
  const [, section = '', name = ''] = /^#\/(\$defs|definitions)\/([^/]+)$/.exec(String(part.$ref)) ?? [];
  const target = isRecord(root[section]) ? own(root[section], name) : undefined;
  return isRecord(target) ? target : part;
}
