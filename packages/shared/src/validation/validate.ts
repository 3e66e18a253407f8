import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { LIMITS, nestsTooDeep } from '../limits.ts';
import { invalid, refuse } from '../refusal.ts';
import { abridge } from '../text.ts';

const MAX_ISSUES_SHOWN = 8;
const MAX_KEY_CHARS = 80;

export const pathText = (path: PropertyKey[]): string => abridge(z.core.toDotPath(path), 200);

function likelyKey(key: string, known: string[]): string | undefined {
  if (known.length === 0) return undefined;
  const nearest = known.find((name) => name.toLowerCase() === key.toLowerCase()) ?? closest(key, known);
  const near = distance(key.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, key.length / 3);
  return near ? nearest : known.find((name) => key.length > 2 && name.toLowerCase().includes(key.toLowerCase()));
}

/** Writes each issue's message while zod still knows which schema raised it. */
const errorMap: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'invalid_type' && issue.input === undefined) return 'is required';
  if (issue.code !== 'unrecognized_keys') return undefined;
  const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
  const describe = (key: string) => {
    const likely = likelyKey(key, known);
    return `unknown key ${JSON.stringify(key)}${likely ? ` (did you mean "${likely}"?)` : ''}`;
  };
  return issue.keys
    .slice(0, MAX_ISSUES_SHOWN)
    .map((key) => describe(abridge(key, MAX_KEY_CHARS)))
    .join(', ');
};

function linesOf(issue: z.core.$ZodIssue, above: PropertyKey[] = []): string[] {
  const path = [...above, ...issue.path];
  if (issue.code === 'invalid_key') return issue.issues.flatMap((inner) => linesOf(inner, path));
  if (issue.code === 'invalid_union') {
    // The branch of the right type has the useful complaint.
    const matching = issue.errors.find((branch) => branch.some((one) => one.path.length > 0));
    if (matching) return matching.flatMap((inner) => linesOf(inner, path));
  }
  return [path.length > 0 ? `${pathText(path)}: ${issue.message}` : issue.message];
}

export type Validated<T> = { ok: true; value: T } | { ok: false; error: string; issues: z.core.$ZodIssue[] };

/** Validates, and says what is wrong in words that name each field. */
export function validate<T>(schema: z.ZodType<T>, input: unknown): Validated<T> {
  if (nestsTooDeep(input)) {
    return { ok: false, error: `nested more than ${LIMITS.nestingDepth} levels deep`, issues: [] };
  }
  const parsed = schema.safeParse(input, { error: errorMap });
  if (parsed.success) return { ok: true, value: parsed.data };
  const { issues } = parsed.error;
  const lines = issues.slice(0, MAX_ISSUES_SHOWN).flatMap((issue) => linesOf(issue));
  if (issues.length > MAX_ISSUES_SHOWN) lines.push(`and ${issues.length - MAX_ISSUES_SHOWN} more`);
  return { ok: false, error: lines.join('; '), issues };
}

export function parseOrRefuse<T>(schema: z.ZodType<T>, input: unknown): T {
  const parsed = validate(schema, input);
  return parsed.ok ? parsed.value : refuse(invalid('invalid_request', parsed.error));
}
