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
