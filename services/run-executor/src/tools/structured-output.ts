// A result that must fit a schema: the model gets one chance to correct it.
import { runInNewContext } from 'node:vm';
import {
  abridge,
  append,
  compileOutputSchema,
  isRecord,
  loadableSchema,
  nestsTooDeep,
  parseJsonOr,
  type Run,
  roundedIntegerIn,
  updateProgress,
} from '@brood/shared';
import type { ToolSpec } from '../model/types.ts';
import type { Step } from '../turn/turn.ts';

export const STRUCTURED_OUTPUT = 'structured_output';
const MAX_ATTEMPTS = 2;
const NO_ATTEMPTS_LEFT = 'No attempts are left. Give your result as your final reply.';
/** A schema's patterns come from a model or a caller, and one that backtracks must not hold up the executor. */
const CHECK_TIMEOUT_MS = 1000;

const MAX_QUOTED_DIGITS = 40;

const NOT_AT_THE_TOP = ['anyOf', 'oneOf', 'allOf', 'enum', 'not', '$ref'];

/** Providers want a plain object at the top of a tool's parameters, so anything else goes under `result`. */
const needsWrapping = (schema: Record<string, unknown>): boolean =>
  schema.type !== 'object' || !isRecord(schema.properties) || NOT_AT_THE_TOP.some((key) => key in schema);

export function structuredOutputSpec({ $schema: _, $id: __, ...asked }: Record<string, unknown>): ToolSpec {
  const wrapped = needsWrapping(asked);
  const schema = loadableSchema(asked, wrapped ? '#/properties/result' : '#');
  const { $defs, definitions, ...result } = schema;
  return {
    name: STRUCTURED_OUTPUT,
    description: 'Submit your result. Call this once, when you have it, and then finish.',
    parameters: wrapped ? { type: 'object', properties: { result }, required: ['result'], $defs, definitions } : schema,
  };
}

type Verdict = { value: unknown } | { error: string };

/** What is wrong with a value by this schema, if anything. */
export async function problemWith(schema: Record<string, unknown>, value: unknown): Promise<string | undefined> {
  const check = await compileOutputSchema(schema);
  if (nestsTooDeep(value)) return 'it is nested too deeply';
  try {
    return runInNewContext('check(value)', { check, value }, { timeout: CHECK_TIMEOUT_MS });
  } catch {
    return 'the schema takes too long to check against it';
  }
}

/** There is no verdict on a text that is not JSON. */
async function checkOutput(schema: Record<string, unknown>, json: string): Promise<Verdict | undefined> {
  const given = parseJsonOr(json, undefined);
  if (given === undefined) return undefined;
  const rounded = roundedIntegerIn(json);
  if (rounded) {
    const integer = abridge(rounded, MAX_QUOTED_DIGITS);
    return { error: `the integer ${integer} is too large to be kept exactly, unless it is given as a string` };
  }
  const isWrapped =
    isRecord(given) &&
    Object.keys(given).join() === 'result' &&
    (needsWrapping(schema) || (isRecord(given.result) && !('result' in (schema.properties as object))));
  const value = isWrapped ? given.result : given;
  const error = await problemWith(schema, value);
  return error === undefined ? { value } : { error };
}

const attemptsOf = ({ progress: { structured } }: Run): number =>
  structured && 'attempts' in structured ? structured.attempts : 0;
const hasValue = ({ progress: { structured } }: Run): boolean => structured !== undefined && 'value' in structured;

/** A call of the tool: what the model is told, and what to record with that. */
export async function submitOutput(run: Run, text: string): Promise<{ result: object; step?: Step }> {
  const refusal = (error: string) => ({ status: 'error', code: 'schema_mismatch', error });
  if (hasValue(run)) return { result: { status: 'ok', note: 'Your first result stands. Finish now.' } };
  if (attemptsOf(run) >= MAX_ATTEMPTS) return { result: refusal(NO_ATTEMPTS_LEFT) };
  const verdict = (await checkOutput(run.spec.outputSchema ?? {}, text)) ?? {
    error: 'the arguments are not valid JSON',
  };
  if ('value' in verdict) {
    return {
      result: { status: 'ok', note: 'Recorded. Finish now.' },
      step: (change) => updateProgress(change, run, { structured: verdict, answer: undefined }),
    };
  }
  const attempts = attemptsOf(run) + 1;
  return {
    result: refusal(
      `${verdict.error}. ${attempts < MAX_ATTEMPTS ? 'Correct it and call once more.' : NO_ATTEMPTS_LEFT}`,
    ),
    step: (change) => updateProgress(change, run, { structured: { ...verdict, attempts }, answer: text }),
  };
}

/** For a run about to end on `answer`. With `again`, the step asks for the result, and the turn goes on. */
export async function reviewOutput(run: Run, answer: string): Promise<{ step: Step; again: boolean } | undefined> {
  const { outputSchema } = run.spec;
  if (!outputSchema || hasValue(run)) return undefined;
  const verdict = (await checkOutput(outputSchema, answer)) ?? { error: `${STRUCTURED_OUTPUT} was not called` };
  if ('value' in verdict)
    return { again: false, step: (change) => updateProgress(change, run, { structured: verdict }) };
  if (attemptsOf(run) > 0) return undefined;
  const step: Step = (change, session) => {
    updateProgress(change, run, { structured: { ...verdict, attempts: 1 }, answer });
    append(change, session, run, {
      role: 'user',
      kind: 'notice',
      text: `Submit your result by calling ${STRUCTURED_OUTPUT}.`,
    });
  };
  return { step, again: true };
}
