// Clears the copies that no index leads to: pending deliveries, stored answers, events and the names of groups.
import { destinationOf, ERASED, erasureMarks, type Outbound, WORK_ITEMS } from '@brood/shared';
import type { StoreContext } from '../context.ts';
import { agendaMember } from '../encode-effects.ts';
import type { History } from '../history.ts';
import { globalKeys, scriptKeys, treeKeys } from '../keys.ts';
import { readJson } from '../reader.ts';
import type { Write } from '../writer.ts';
import type { Marks } from './marks.ts';
import { scanKeys } from './scan.ts';

const ERASED_ANSWER = JSON.stringify({ refusal: ERASED });
/** For the one entry of a stream that was emptied. A watcher renews it. */
const EMPTY_STREAM_MS = 60_000;

async function isErasedAnswer(marks: Marks, json: string): Promise<boolean> {
  const { owner, at, value } = JSON.parse(json) ?? {};
  // The receipt of a deletion names what it deletes, and must be the same for a repeat.
  if (json === ERASED_ANSWER || value?.erasureId) return false;
  return (await marks.cover([owner && erasureMarks.principal(owner)], at)) || marks.areMentionedIn(json, at);
}

export class ErasedCopies {
  readonly #context: StoreContext;
  readonly #history: History;

  constructor(context: StoreContext, history: History) {
    this.#context = context;
    this.#history = history;
  }

  /** Resolves to whether all are gone. One that is being sent stays, since it could reach its queue after that is swept. */
  async dropOutbounds(marks: Marks, signal: AbortSignal): Promise<boolean> {
    const { read, writer } = this.#context;
    const drop = async (key: string): Promise<boolean> => {
      const outbound = await readJson<Outbound>(read, 'GET', key);
      if (!outbound || !(await coversDelivery(marks, { runId: outbound.runId, ...outbound.body }))) return true;
      const { id, line, to } = outbound;
      if ('queue' in to) await marks.add([[erasureMarks.queue(to.queue), 0]]);
      const member = agendaMember('deliver', id);
      const writes: Write[] = [
        ['DEL', key],
        ['ZREM', scriptKeys.parked(destinationOf(outbound)), id],
        ['ZREM', globalKeys.timers(WORK_ITEMS.deliver), member],
      ];
      if (line) writes.push(['removeOrdered', globalKeys.orderedOutbounds(line), id]);
      return !(await writer.commit([['is', '0', 'HEXISTS', globalKeys.held(WORK_ITEMS.deliver), member]], writes))
        .failed;
    };
    let areGone = true;
    for await (const keys of scanKeys(read, globalKeys.outbound(''))) {
      signal.throwIfAborted();
      if ((await Promise.all(keys.map(drop))).includes(false)) areGone = false;
    }
    return areGone;
  }

  /** Each idempotency key stays used, and expires when it would have. Redis is changed before the database. */
  async blankAnswers(marks: Marks, signal: AbortSignal): Promise<void> {
    const { read, writer } = this.#context;
    const blank = async (key: string) => {
      const json = await read<string | null>('GET', key);
      if (json !== null && (await isErasedAnswer(marks, json)))
        await writer.write(['SET', key, ERASED_ANSWER, 'XX', 'KEEPTTL']);
    };
    for await (const keys of scanKeys(read, globalKeys.answer(''))) {
      signal.throwIfAborted();
      await Promise.all(keys.map(blank));
    }
    await this.#history.beginEpoch();
    for (let last: string | undefined = ''; last !== undefined; ) {
      signal.throwIfAborted();
      const after: string = last;
      const rows = (await this.#history.read((reader) => reader.answersAfter(after))) ?? [];
      const areErased = await Promise.all(rows.map(({ json }) => isErasedAnswer(marks, json)));
      const answers = rows.filter((_, at) => areErased[at]).map(({ key }) => ({ key, json: ERASED_ANSWER }));
      if (answers.length > 0) await this.#history.redact({ answers });
      last = rows.at(-1)?.key;
    }
  }

  /** A stream's watchers go on with the next event. One that comes back, or was behind, is given the present state. */
  async emptyEventStreams(marks: Marks): Promise<void> {
    const empty = (stream: string) =>
      this.#context.writer.commit([['is', '1', 'EXISTS', stream]], [['emptyStream', stream, EMPTY_STREAM_MS]]);
    for await (const roots of marks.named(erasureMarks.events))
      await Promise.all(roots.map(treeKeys.events).map(empty));
  }

  async forgetGroup(name: string): Promise<void> {
    await this.#context.writer.write(['SREM', globalKeys.groups, name]);
  }
}

/** Only a delivery's own fields count: another run's result may well quote an erased id, and must still arrive. */
export async function coversDelivery(marks: Marks, body: Record<string, unknown>, sentAt?: number): Promise<boolean> {
  const { runId, sessionKey, scheduleId, principal, at } = body;
  // The notice of an erasure holds no text.
  if (body.erased === true) return false;
  if (typeof runId === 'string') return marks.cover([runId]);
  const names = [sessionKey, scheduleId, typeof principal === 'string' && erasureMarks.principal(principal)];
  // Only a refusal has no time, and it is of no use to a principal that has been erased since.
  return marks.cover(names, typeof at === 'number' ? at : (sentAt ?? 0));
}
