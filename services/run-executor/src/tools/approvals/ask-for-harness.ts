// Puts a harness's permission request to a person.
import { type Harness, withoutCredentials } from '@brood/shared';
import type { Turn } from '../../turn/turn.ts';
import { askMidCall, refusalOf } from './ask-mid-call.ts';
import { subjectOf } from './ask-person.ts';

/** Nobody reads more, and a request that was cut could hide what matters. It is kept in the run's record. */
const MAX_REQUEST_CHARS = 256_000;

/** Resolves to the reason if the call may not be made. */
export async function askForHarness(
  turn: Turn,
  { harness, cwd }: { harness: Harness; cwd: string },
  { kind, description }: { kind: string; description: object },
  gone: AbortSignal,
): Promise<string | undefined> {
  const json = JSON.stringify(description);
  if (json === '{}') return 'The harness did not say what it would do, so no person was asked.';
  if (json.length > MAX_REQUEST_CHARS) return `It has over ${MAX_REQUEST_CHARS} characters, too many to show a person.`;
  const args = JSON.parse(json, (_, value) => (typeof value === 'string' ? withoutCredentials(value, harness) : value));
  const request = {
    kind: 'harness',
    tool: kind,
    args,
    reason: `The harness "${harness.id}" asks for permission. It runs outside the sandbox.`,
    covers: 'exactly this request, from this harness in this folder',
  } as const;
  const subject = subjectOf(turn.run, 'harness', harness.id, cwd, kind, json);
  return refusalOf(await askMidCall(turn, { request, subject }, gone));
}
