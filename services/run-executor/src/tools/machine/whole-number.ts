import { z } from 'zod';

// A refinement stays out of the JSON Schema, where `.int()` would put bounds that some providers refuse.
export const atLeast = (least: number) =>
  z.number().refine((n) => Number.isInteger(n) && n >= least, `must be a whole number, ${least} or more`);
