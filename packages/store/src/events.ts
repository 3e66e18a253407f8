// Events of a root session and everything below it. They are written only while someone watches.
import {
  type Change,
  type Effect,
  entryView,
  isShown,
  type Run,
  runView,
  type Session,
  type TreeEvent,
} from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { Commit } from './commit.ts';
import { channels, treeKeys } from './keys.ts';
import type { Link } from './link.ts';
import { ignore } from './signals.ts';

/** How long after its last watcher has left a stream can still be resumed. */
const RESUMABLE_MS = 5 * 60_000;
const RENEW_MS = 10_000;
const MAX_WATCHED = 10_000;
const PAGE = 500;

/** An event, with what decides who may see it. */
export interface Envelope {
  ancestors: string[];
  principalId: string;
  event: TreeEvent;
}

export interface Watcher {
  /** Events before this point are not available, so the watcher needs the present state. */
  onReset(id: string): Promise<void>;
  onEvent(id: string, envelope: Envelope): void;
  /** It has caught up, and from now on misses nothing. */
  onLive(): void;
}

const familyOf = ({ spec }: Run): string => spec.ancestors[0] ?? spec.sessionKey;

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

type SeenEffect = Extract<Effect, { type: 'append' | 'reply' }>;

function emit(run: Run, body: Body): [string, string, string] {
  const { ancestors, sessionKey, authority } = run.spec;
  const envelope: Envelope = {
    ancestors,
    principalId: authority.principal.id,
    event: { ...body, sessionKey, runId: run.id },
  };
  return ['emit', treeKeys.events(familyOf(run)), JSON.stringify(envelope)];
}

/** Visits what watchers are told of a change: an effect that they see, or else the run's new state. */
function eachEvent({ effects, runs }: Change, visit: (run: Run, effect?: SeenEffect) => void): void {
  for (const effect of effects)
    if (effect.type === 'reply' || (effect.type === 'append' && isShown(effect.entry))) visit(effect.run, effect);
  for (const { before, after } of runs.values()) if (after && after !== before) visit(after);
}

function bodyOf(run: Run, effect: SeenEffect | undefined, at: number): Body {
  if (!effect) return { type: 'run', run: runView(run), at };
  return effect.type === 'append'
    ? { type: 'message', message: entryView(effect.entry) }
    : { type: 'reply', text: effect.text };
}

export class Events {
  readonly #link: Link;
  readonly #watched = new LRUCache<string, true>({ max: MAX_WATCHED, ttl: 3 * RENEW_MS });
  #lastHeard: { message: string; entry: StreamEntry } | undefined;

  constructor(link: Link) {
    this.#link = link;
    link.signals.on('watching', ({ family }) => this.#watched.set(family, true));
  }

  isWatched(run: Run): boolean {
    return this.#watched.has(familyOf(run));
  }

  /** Adds a change's events to its commit. Where it leaves them out, a guard makes sure that nobody wanted them. */
  encode(commit: Commit, change: Change): void {
    let unwatched: string | undefined;
    eachEvent(change, (run, effect) => {
      const family = familyOf(run);
      if (family === unwatched) return;
      if (this.#watched.has(family)) commit.write(...emit(run, bodyOf(run, effect, change.now)));
      else {
        unwatched = family;
        commit.guard('watched', ['is', '0', 'EXISTS', treeKeys.events(family)]);
      }
    });
  }

  /** After a `watched` conflict: has the change's events written next time. */
  assumeWatched(change: Change): void {
    eachEvent(change, (run) => this.#watched.set(familyOf(run), true));
  }

  emitDelta(run: Run, text: string, offset: number): void {
    this.#link.writer.write(emit(run, { type: 'delta', text, offset })).catch(ignore);
  }

  /** A family's watchers hear each message in turn, and share one reading of it. */
  #hear(message: string): StreamEntry {
    if (this.#lastHeard?.message !== message) {
      const space = message.indexOf(' ');
      this.#lastHeard = { message, entry: entryOf(message.slice(0, space), message.slice(space + 1)) };
    }
    return this.#lastHeard.entry;
  }

  /** Follows the events of a session's family, from `lastId` if they are still there, until `signal` aborts. */
  async watch(session: Session, lastId: string | undefined, watcher: Watcher, signal: AbortSignal): Promise<void> {
    const { read, writer, signals, publish, log } = this.#link;
    const family = session.ancestors[0] ?? session.key;
    const stream = treeKeys.events(family);
    const renew = async () => {
      // An entry without an event makes the stream, and marks where it begins.
      await writer.commit(
        [['is', '0', 'EXISTS', stream]],
        [
          ['XADD', stream, '*', 'event', ''],
          ['PEXPIRE', stream, RESUMABLE_MS],
        ],
      );
      await writer.write(['PEXPIRE', stream, RESUMABLE_MS]);
      publish(channels.broadcast, JSON.stringify({ type: 'watching', family }));
    };
    const range = (...args: (string | number)[]) => read<[string, [string, string]][]>(...args);

    let cursor = lastId !== undefined && /^\d{1,15}-\d{1,15}$/.test(lastId) ? lastId : undefined;
    const deliver = ({ id, envelope }: StreamEntry) => {
      if (signal.aborted || (cursor && !isAfter(id, cursor))) return;
      cursor = id;
      if (envelope) watcher.onEvent(id, envelope);
    };
    const catchUp = async () => {
      await renew();
      const [[first], [last]] = await Promise.all([
        range('XRANGE', stream, '-', '+', 'COUNT', 1),
        range('XREVRANGE', stream, '+', '-', 'COUNT', 1),
      ]);
      if (first && last && (!cursor || isAfter(first[0], cursor) || isAfter(cursor, last[0]))) {
        cursor = last[0];
        await watcher.onReset(cursor);
      }
      for (let full = true; full && !signal.aborted; ) {
        const page = await range('XRANGE', stream, `(${cursor}`, '+', 'COUNT', PAGE);
        for (const [id, [, json]] of page) deliver(entryOf(id, json));
        full = page.length === PAGE;
      }
      watcher.onLive();
    };

    // Live events wait their turn behind any catching up.
    let queue = Promise.resolve();
    const inOrder = (step: () => void | Promise<void>) => {
      queue = queue.then(step).catch((error) => log.warn({ err: error }, 'an event stream failed'));
    };
    const listening = signals.listen(stream, (message) => {
      const entry = this.#hear(message);
      inOrder(() => deliver(entry));
    });
    inOrder(() => listening.then(catchUp));
    const onGap = () => inOrder(catchUp);
    signals.on('gap', onGap);
    const timer = setInterval(() => renew().catch(ignore), RENEW_MS);
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    clearInterval(timer);
    signals.off('gap', onGap);
    (await listening)();
  }
}
