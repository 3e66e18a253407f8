import type { z } from 'zod';
import { isRecord } from '../json.ts';
import { nestsTooDeep } from '../limits.ts';
import { invalid, type Refusal, refuse } from '../refusal.ts';
import { coerceArguments, jsonSchemaOf } from './coerce-arguments.ts';
import { type Validated, validate } from './validate.ts';

export interface ParsedArguments<T> {
  /** The arguments after coercion, valid or not. */
  coerced: unknown;
  parsed: Validated<T>;
}

export function readArguments<T>(schema: z.ZodType<T>, raw: unknown): ParsedArguments<T> {
  const coerced = nestsTooDeep(raw) ? raw : coerceArguments(schema, raw);
  return { coerced, parsed: validate(schema, coerced) };
}

/** The top-level parameters that these issues are about. */
export const faultyParameters = (issues: z.core.$ZodIssue[]): string[] =>
  issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys' && issue.path.length === 0 ? issue.keys : String(issue.path[0]),
  );

export function without<T extends object>(args: T, names: readonly string[]): T {
  const dropped = new Set(names);
  return Object.fromEntries(Object.entries(args).filter(([name]) => !dropped.has(name))) as T;
}

export const badArguments = (error: string): Refusal => invalid('invalid_arguments', error);

/** Whether a call of such a tool succeeds depends on its target, so no correction can be promised to work. */
const hasTarget = (schema: z.ZodType): boolean =>
  Object.keys(jsonSchemaOf(schema).properties ?? {}).some((name) => name === 'sessionKey' || name === 'runId');

/** Reads a tool's arguments, or refuses them. Where only unknown parameters are at fault, the refusal shows the call without them. */
export function argumentsOrRefuse<T>(schema: z.ZodType<T>, raw: unknown): T {
  const { coerced, parsed } = readArguments(schema, raw);
  if (parsed.ok) return parsed.value;
  const onlyUnknown =
    parsed.issues.length > 0 && parsed.issues.every(({ code, path }) => code === 'unrecognized_keys' && !path.length);
  const correctedCall =
    onlyUnknown && isRecord(coerced) && !hasTarget(schema)
      ? without(coerced, faultyParameters(parsed.issues))
      : undefined;
  return refuse({ ...badArguments(parsed.error), correctedCall });
}

/**
 * The same for a tool that acts on files or runs commands. Its refusal names the parameters, and offers no call without
 * the unknown ones: `exec` without the `cwd` that was meant for `workdir` would run in the wrong folder.
 */
export function exactArgumentsOrRefuse<T>(schema: z.ZodType<T>, raw: unknown): T {
  const { parsed } = readArguments(schema, raw);
  if (parsed.ok) return parsed.value;
  const { properties = {}, required = [] } = jsonSchemaOf(schema);
  const names = Object.keys(properties).map((name) => (required.includes(name) ? `${name} (required)` : name));
  return refuse(badArguments(`${parsed.error}. Nothing was done. The parameters are: ${names.join(', ')}.`));
}
