// What the other schemas are built from.
import { z } from 'zod';

/** Names a schema, so that it is described once. */
export const components = z.registry<{ id: string }>();
export function named<Schema extends z.ZodType>(id: string, schema: Schema): Schema {
  components.add(schema, { id });
  return schema;
}

/** A schema for each field of a view, so that a field added to one does not compile until it is described. */
export type ShapeOf<View> = { [Field in keyof Required<View>]: z.ZodType<View[Field]> };

export const [text, count] = [z.string(), z.int()];
export const time = z.int().describe('Milliseconds since 1970');
export const counts = z.record(text, count);
export const nextCursor = text.optional().describe('Present until the list has ended, even on an empty page');

/** By method and path. */
export type Responses = Record<string, z.ZodType>;

export const refusal = named(
  'Refusal',
  z.object({
    status: z.enum(['forbidden', 'error']),
    code: text,
    error: text,
    correctedCall: z.record(text, z.unknown()).optional(),
  }),
);

export const accepted = z.object({ status: z.literal('accepted'), runId: text });
