import { type Effect, type Entry, isEnded, plainText, type Run } from '@brood/shared';
import { type Clock, EPOCH } from './clock.ts';
import type { Commit } from './store/database.ts';

export const ID_PREFIX = '00000000-0000-4000-8000-';
const MAX_ENTRY_CHARS = 260;

/** Ids become `#7`, and children's keys `subagent:#6`. */
export const shorten = (text: string): string =>
  text.replaceAll(new RegExp(`${ID_PREFIX}0*`, 'g'), '#').replaceAll('agent:main:', '');

function stateOf({ state, delivery }: Run): string {
  const detail = isEnded(state) ? state.code : state.wait?.for;
  return `${state.status}${detail ? ` (${detail})` : ''}, delivery ${delivery.status}`;
}

function describeRun({ before, after }): string | false {
  if (!after) return `${before.id} has moved to the history database`;
  if (before.version > 0) return stateOf(before) !== stateOf(after) && `${after.id} ${stateOf(after)}`;
  const { kind, origin, task, sessionKey, requester } = after.spec;
  const recipient = requester.runId ?? requester.sessionKey ?? 'outside';
  return `${after.id} is a new ${kind} run in ${sessionKey}, for ${recipient}: ${task || origin}; ${stateOf(after)}`;
}

function describeSession({ before, after }): string | false {
  if (!after) return `${before.key} is removed`;
  return before.incarnation !== after.incarnation && `${after.key} is reset`;
}

const textOf = (entry: Entry) => (entry.role === 'user' ? (entry.runIds?.join(' ') ?? entry.text) : plainText(entry));

function describeEffect(effect: Effect): string | false {
  if (effect.type === 'post')
    return `${effect.mailbox} gets mail: ${effect.mail.kind} ${effect.mail.runId ?? effect.mail.text}`;
  if (effect.type === 'enqueue') return effect.at === undefined && `enqueue: ${effect.kind} ${effect.id}`;
  if (effect.type === 'dropEntries')
    return `${effect.count} entries of the transcript ${effect.transcriptId} have moved`;
  if (effect.type.startsWith('restore')) return `${effect.run?.id ?? effect.session.key} is brought back`;
  if (effect.type !== 'append') return false;
  const { entry } = effect;
  const lines = shorten(textOf(entry)).split('\n');
  return `${entry.runId} + ${entry.kind ?? entry.role}: ${lines.map((line) => line.slice(0, MAX_ENTRY_CHARS)).join(' ')}`;
}

/** What happened, for a person to read. */
export class Trace {
  readonly #clock: Clock;
  readonly #lines: string[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  note(who: string, what: string): void {
    this.#lines.push(`${((this.#clock.now - EPOCH) / 1000).toFixed(4).padStart(12)}  ${who.padEnd(13)} ${what}`);
  }

  commit(by: string, { runs, sessions, effects }: Commit, claim, conflict: string | undefined): void {
    const work = claim ? ` for ${claim.member}` : '';
    this.note(by, conflict ? `is refused a commit${work}: ${conflict}` : `commits${work}`);
    if (conflict) return;
    const facts = [...runs.map(describeRun), ...sessions.map(describeSession), ...effects.map(describeEffect)];
    for (const fact of facts) if (fact) this.#lines.push(`${' '.repeat(30)}${fact}`);
  }

  toString(): string {
    return shorten(this.#lines.join('\n'));
  }
}
