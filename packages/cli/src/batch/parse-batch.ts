import { createHash } from 'node:crypto';
import type { SpawnRequest } from '@brood/client';
import { JsonError, parseStrictJson } from '@brood/service/strict-json';
import {
  isRecord,
  LIMITS,
  messageOf,
  readArguments,
  refuseInexactMetadata,
  refuseOversizedJson,
  spawnEnvelopeSchema,
  spawnSchema,
} from '@brood/shared';
import { z } from 'zod';

/** The default limit of a principal's backlog. */
const MAX_TASKS = 100_000;
const BAD_LINES_NAMED = 3;
const BLANK_OR_COMMENT = /^(#|\/\/|$)/;

const lineSchema = spawnSchema.extend({
  ...spawnEnvelopeSchema.shape,
  idempotencyKey: z.string().max(128).optional(),
});

export interface Entry {
  line: number;
  request: SpawnRequest;
}

/**
 * Checks every line as Brood will, and throws if any is bad. A line's idempotency key comes from the batch's name and
 * what the line asks, so it is the same after other lines were added, moved or fixed.
 */
export function parseBatch(text: string, batch: string, defaults: object): Entry[] {
  if (text.trimStart().startsWith('[')) throw new Error('it is a JSON array; put each task on a line of its own');
  const entries: Entry[] = [];
  const problems: string[] = [];
  const repeats = new Map<string, number>();
  const keyFor = (request: object) => {
    const hash = createHash('sha256')
      .update(JSON.stringify([batch, request]))
      .digest('base64url');
    repeats.set(hash, (repeats.get(hash) ?? 0) + 1);
    return `batch-${hash}-${repeats.get(hash)}`;
  };

  for (const [index, content] of text.split(/\r\n?|\n/).entries()) {
    if (BLANK_OR_COMMENT.test(content.trim())) continue;
    if (entries.length === MAX_TASKS) throw new Error(`it has more than ${MAX_TASKS} tasks`);
    if (problems.length === BAD_LINES_NAMED) break;
    try {
      const request = parseLine(content.trim(), defaults);
      entries.push({
        line: index + 1,
        request: { ...request, idempotencyKey: request.idempotencyKey ?? keyFor(request) },
      });
    } catch (error) {
      const column = error instanceof JsonError ? ` (column ${error.column})` : '';
      problems.push(`line ${index + 1}: ${messageOf(error)}${column}`);
    }
  }
  if (problems.length > 0) throw new Error(problems.join('; '));
  if (entries.length === 0) throw new Error('it has no tasks');
  return entries;
}

function parseLine(content: string, defaults: object): SpawnRequest {
  if (Buffer.byteLength(content) > LIMITS.requestBytes) throw new Error(`it is over ${LIMITS.requestBytes} bytes`);
  refuseOversizedJson(content, 'it');
  const fields = parseStrictJson(content);
  refuseInexactMetadata(content);
  if (!isRecord(fields)) throw new Error('it must be an object, such as {"task": "…"}');
  const given = Object.entries(fields).filter(([, value]) => value !== null);
  const { parsed } = readArguments(lineSchema, { ...defaults, ...Object.fromEntries(given) });
  if (!parsed.ok) throw new Error(parsed.error);
  // Metadata is the caller's own, and goes through as it was written.
  return { ...parsed.value, metadata: fields.metadata ?? undefined };
}
