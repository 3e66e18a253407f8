// Kinds of value that several sections of the configuration take.
import { z } from 'zod';

export const count = z.int().positive();
export const httpUrl = z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' });
export const absolutePath = z.string().startsWith('/', 'must be an absolute path');

/** A day is longer than anything should be waited for, and well within what Node's timers hold. */
export const timeoutSeconds = z.number().positive().max(86_400);

/** A tool's name or a part of one. It holds no `__`, which divides an MCP server's name from that of its tool. */
export const plainName = (maxChars: number) =>
  z
    .string()
    .regex(
      new RegExp(`^(?=.{1,${maxChars}}$)[a-zA-Z](_?[a-zA-Z0-9-])*$`),
      `must be up to ${maxChars} letters, digits, "-" or single "_", starting with a letter`,
    );

const argument = z.string().refine((text) => !text.includes('\0'), 'cannot hold a NUL character');

export const programFields = {
  command: argument.min(1).optional(),
  args: z.array(argument).optional(),
  env: z.record(z.string().regex(/^[a-zA-Z_]\w*$/, 'must be the name of a variable'), argument).optional(),
};

export const shellCommand = z
  .string()
  .min(1)
  .max(10_000)
  .refine((text) => !text.includes('\0'), 'must not hold a NUL character');

/** Ids become parts of session keys and of paths, so they hold no separator. */
export const idSchema = z
  .string()
  .regex(/^[a-zA-Z0-9][a-zA-Z0-9_-]{0,63}$/, 'must be 1 to 64 letters, digits, "_" or "-"');

/** 1973 in milliseconds, and in seconds a time that nobody means. Seconds would otherwise read as long past. */
const MIN_EPOCH_MS = 1e11;
const TIME_FORMS = 'must be a time with its offset, such as 2030-05-01T09:00:00+02:00, or milliseconds since 1970';

export const pointInTime = z
  .union([z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 }), z.int()], TIME_FORMS)
  .refine((time) => typeof time === 'string' || time >= MIN_EPOCH_MS, TIME_FORMS);
export const seconds = z.int().nonnegative();
