import { z } from 'zod';
import { shortText } from './text-fields.ts';

export const isPlainName = (name: string): boolean =>
  name !== '.' && name !== '..' && /^[^/\\\p{Cc}\p{Cs}]+$/u.test(name) && Buffer.byteLength(name) <= 255;

export const attachmentSchema = z.strictObject({
  name: z.string().refine(isPlainName, 'must be a file name without a folder'),
  content: z.string(),
  encoding: z.enum(['utf8', 'base64']).optional(),
  mimeType: shortText.optional(),
});
