import { z } from 'zod';
import { LIMITS } from '../limits.ts';

export const messageText = z
  .string()
  .max(LIMITS.messageChars)
  .refine((text) => text.trim() !== '', 'must not be blank');
export const shortText = z.string().min(1).max(LIMITS.labelChars);
