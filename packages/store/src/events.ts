// Events of a root session and everything below it. They are written only while someone watches.
import {
  type Change,
  entryView,
  holdsUnreadMessage,
  isShown,
  type Run,
  runResult,
  runSummary,
  Semaphore,
  type Session,
  type TreeEvent,
} from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { Commit } from './commit.ts';
import type { StoreContext } from './context.ts';
import { treeKeys } from './keys.ts';
import { ignore } from './signals.ts';
import type { Write } from './writer.ts';

/** How long after its last watcher has left a stream can still be resumed. */
const RESUMABLE_MS = 5 * 60_000;
const RENEW_MS = 10_000;
const MAX_WATCHED = 10_000;
const PAGE_BYTES = 256 * 1024;

/** An event, with what decides who may see it. */
export interface Envelope {
  ancestors: string[];
  principalId: string;
  via?: string;
  event: TreeEvent;
}

export interface Watcher {
  /** Events before this point are not available, so the watcher needs the present state. */
  onReset(id: string): Promise<void>;
  onEvent(id: string, envelope: Envelope): void;
  /** From now on it misses nothing. */
  onLive(): void;
  /** While this is behind, events stay in Redis. */
  reader: { isBehind: boolean; ready(): Promise<void> };
}

const rootOf = ({ spec }: Run): string => spec.ancestors[0] ?? spec.sessionKey;

function isAfter(id: string, other: string): boolean {
  const [ms, otherMs] = [Number.parseInt(id, 10), Number.parseInt(other, 10)];
  const sequenceOf = (text: string) => Number(text.slice(text.indexOf('-') + 1));
  return ms > otherMs || (ms === otherMs && sequenceOf(id) > sequenceOf(other));
}

/** An entry of a stream. The one that begins it has no event. */
interface StreamEntry {
  id: string;
  envelope: Envelope | undefined;
}

const entryOf = (id: string, json: string): StreamEntry => ({ id, envelope: json ? JSON.parse(json) : undefined });

type Body = TreeEvent extends infer E ? (E extends TreeEvent ? Omit<E, 'runId' | 'sessionKey'> : never) : never;

function emit(run: Run, body: Body): [string, string, string] {
  const { ancestors, sessionKey, authority } = run.spec;
  const envelope: Envelope = {
    ancestors,
    principalId: authority.principal.id,
    via: authority.principal.via,
    event: { ...body, sessionKey, runId: run.id },
  };
  return ['emit', treeKeys.events(rootOf(run)), JSON.stringify(envelope)];
}

const pendingEvent = (): Body => ({ type: 'pending' });

/** What watchers are told of a change. Each event is built only if someone watches. */
function* eventsOf({ effects, runs, now }: Change): Generator<[Run, () => Body]> {
  for (const effect of effects) {
    if (effect.type === 'reply') yield [effect.run, () => ({ type: 'reply', text: effect.text })];
    else if (effect.type === 'pendingChanged') yield [effect.run, pendingEvent];
    else if (effect.type === 'approval') yield [effect.run, () => ({ type: 'approval', approval: effect.view })];
    else if (effect.type === 'append' && isShown(effect.entry))
      yield [effect.run, () => ({ type: 'message', message: entryView(effect.entry) })];
  }
  for (const { before, after } of runs.values()) {
    if (!after || after === before) continue;
    if (holdsUnreadMessage(after) !== (before.version > 0 && holdsUnreadMessage(before))) yield [after, pendingEvent];
    yield [after, () => ({ type: 'run', run: { ...runSummary(after), ...runResult(after) }, at: now })];
  }
}

export class Events {
  readonly #context: StoreContext;
  readonly #watched = new LRUCache<string, true>({ max: MAX_WATCHED, ttl: 3 * RENEW_MS });
  /** One event can be megabytes, so watchers that catch up together take turns. */
  readonly #pages = new Semaphore(4);
  #lastParsed: { message: string; entry: StreamEntry } | undefined;

  constructor(context: StoreContext) {
    this.#context = context;
    context.signals.on('watching', ({ root }) => this.#watched.set(root, true));
  }

  isWatched(run: Run): boolean {
    return this.#watched.has(rootOf(run));
  }

  /** Adds a change's events to its commit. Where it leaves them out, a guard makes sure that nobody wanted them. */
  encode(commit: Commit, change: Change): void {
    const unwatched = new Set<string>();
    for (const [run, body] of eventsOf(change)) {
      if (this.isWatched(run)) commit.write(...emit(run, body()));
      else unwatched.add(rootOf(run));
    }
    for (const root of unwatched) commit.guard('watched', ['is', '0', 'EXISTS', treeKeys.events(root)]);
  }

  /** After a `watched` conflict: has the change's events written next time. */
  assumeWatched(change: Change): void {
    for (const [run] of eventsOf(change)) this.#watched.set(rootOf(run), true);
  }

  emitText(run: Run, body: Extract<Body, { offset: number }>): void {
    this.#context.writer.write(emit(run, body)).catch(ignore);
  }

  /** A root session's watchers get each message in turn, and it is parsed once for all of them. */
  #parse(message: string): StreamEntry {
    if (this.#lastParsed?.message !== message) {
      const space = message.indexOf(' ');
      this.#lastParsed = { message, entry: entryOf(message.slice(0, space), message.slice(space + 1)) };
    }
    return this.#lastParsed.entry;
  }

  /** Follows the events of a session's root and all below it, from `lastId` if they are still there, until `signal` aborts. */
  async watch(session: Session, lastId: string | undefined, watcher: Watcher, signal: AbortSignal): Promise<void> {
    const { read, writer, signals } = this.#context;
    const root = session.ancestors[0] ?? session.key;
    const stream = treeKeys.events(root);
    const renew = async () => {
      // An entry without an event makes the stream, and marks where it begins.
      const keep: Write = ['PEXPIRE', stream, RESUMABLE_MS];
      await writer.commit([['is', '0', 'EXISTS', stream]], [['XADD', stream, '*', 'event', ''], keep]);
      await writer.write(keep);
      signals.broadcast({ type: 'watching', root });
    };

    let cursor = lastId !== undefined && /^\d{1,15}-\d{1,15}$/.test(lastId) ? lastId : '0-0';
    const deliver = ({ id, envelope }: StreamEntry) => {
      if (signal.aborted || !isAfter(id, cursor)) return;
      cursor = id;
      if (envelope) watcher.onEvent(id, envelope);
    };
    // Events are passed on as they are published only while nothing before them is left to be read.
    let [isLive, hasMissed, behind] = [false, false, Promise.withResolvers<void>()];
    const catchUp = () => {
      [isLive, hasMissed] = [false, true];
      behind.resolve();
    };
    const onGap = () => renew().then(catchUp, ignore);
    const readPage = async () => {
      [hasMissed, behind] = [false, Promise.withResolvers()];
      const page = await read<string | [string, string][]>('eventsAfter', stream, cursor, PAGE_BYTES);
      if (typeof page === 'string') return page;
      for (const [id, json] of page) deliver(entryOf(id, json));
      isLive = page.length === 0 && !hasMissed;
      return undefined;
    };

    const stopListening = await signals.listen(stream, (message) =>
      isLive && !watcher.reader.isBehind ? deliver(this.#parse(message)) : catchUp(),
    );
    signals.on('gap', catchUp).on('gap', onGap);
    signal.addEventListener('abort', catchUp);
    const timer = setInterval(() => renew().catch(ignore), RENEW_MS);
    try {
      for (await renew(); !signal.aborted; await watcher.reader.ready()) {
        const resetTo = await this.#pages.run(readPage);
        cursor = resetTo ?? cursor;
        if (resetTo) await watcher.onReset(resetTo);
        watcher.onLive();
        if (isLive && !signal.aborted) await behind.promise;
      }
    } finally {
      clearInterval(timer);
      signals.off('gap', catchUp).off('gap', onGap);
      stopListening();
    }
  }
}
