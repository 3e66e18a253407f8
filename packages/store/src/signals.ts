import { EventEmitter } from 'node:events';
import type { Command, Finding, StreamedText, Throttle } from '@brood/shared';
import type { Redis } from 'ioredis';
import { type AgendaName, channels } from './keys.ts';

export interface AdmissionRequest {
  id: string;
  command: Command;
  /** After this its sender has given up, so it must not take effect. */
  deadline?: number;
  /** The last batch that the asking turn had seen. If Redis has rolled that back, the request is dropped. */
  seen?: string;
}

export interface RequestJob {
  replyTo: string;
  requests: AdmissionRequest[];
}

/** What a process is told on its own channel, or along with all the others. */
export type Notice =
  | { type: 'revoked'; agenda: AgendaName; member: string; token: string }
  | { type: 'requests'; job: RequestJob }
  | { type: 'inProgress'; ids: string[] }
  | { type: 'replies'; replies: [id: string, reply: unknown][] }
  | { type: 'askText'; id: number; from: string; held: { runId: string; token: string }[] }
  | { type: 'text'; id: number; from: string; texts: [runId: string, streamed: StreamedText][] }
  | { type: 'passedOn'; agenda: AgendaName; queue: string }
  | { type: 'askFindings'; id: number; from: string }
  | { type: 'findings'; id: number; from: string; findings: Finding[] }
  /** A turn that may take a spare slot is ready, behind others. */
  | { type: 'lightTurn' }
  | { type: 'profile' }
  /** Text has been erased, so caches are to be emptied. */
  | { type: 'erased' }
  /** Its tokens or its cap have changed. */
  | { type: 'principal'; id: string }
  | { type: 'reload'; id: string }
  | { type: 'watching'; root: string }
  | { type: 'throttle'; model: string; throttle?: Throttle };

type Notices = { [N in Notice as N['type']]: [N] } & {
  /** The connection was down, or Redis has taken back writes, so anything may have been missed. */
  gap: [];
};

type Listener = (message: string) => void;

/** Hints over Redis's pub/sub. None is needed for correctness: after a `gap`, whoever listens looks again. */
export class Signals extends EventEmitter<Notices> {
  readonly #redis: Redis;
  readonly #subscriber: Redis;
  readonly #processId: string;
  readonly #channels = new Map<string, { listeners: Set<Listener>; subscribed: Promise<unknown> }>();
  #probing = false;

  constructor(redis: Redis, subscriber: Redis, processId: string) {
    super();
    this.setMaxListeners(0);
    this.#redis = redis;
    this.#subscriber = subscriber;
    this.#processId = processId;
    subscriber.on('message', (channel: string, message: string) => {
      for (const listener of this.#channels.get(channel)?.listeners ?? []) listener(message);
    });
  }

  readonly #receive = (message: string): void => {
    const notice: Notice = JSON.parse(message);
    (this as EventEmitter).emit(notice.type, notice);
  };

  async start(): Promise<void> {
    const own = channels.process(this.#processId);
    await Promise.all([this.listen(own, this.#receive), this.listen(channels.broadcast, this.#receive)]);
    // Stands for the subscriber's connection, once that has its subscriptions. A count from before then says nothing.
    let subscribed: symbol | undefined = Symbol();
    // A process is alive while it listens on the primary. A subscriber writes nothing, so it would stay on a demoted one.
    this.#redis.on('ready', async () => {
      const counted = subscribed;
      const [, listeners] = await this.#redis.pubsub('NUMSUB', own).catch(() => []);
      if (listeners === 0 && counted && counted === subscribed) this.#subscriber.disconnect(true);
    });
    this.#subscriber.on('close', () => {
      subscribed = undefined;
    });
    // The ping is answered after the subscriptions have been made again.
    this.#subscriber.on('ready', () =>
      this.#subscriber.ping().then(() => {
        subscribed = Symbol();
        this.emit('gap');
      }, ignore),
    );
  }

  /** A notice is not a write, so it waits for no batch and no disk. */
  tell(processId: string, notice: Notice): void {
    if (processId === this.#processId) this.#receive(JSON.stringify(notice));
    else this.#redis.publish(channels.process(processId), JSON.stringify(notice)).catch(ignore);
  }

  broadcast(notice: Notice): void {
    this.#redis.publish(channels.broadcast, JSON.stringify(notice)).catch(ignore);
  }

  /** A connection that only listens is found dead only if it is asked something. */
  async probe(): Promise<void> {
    if (this.#probing) return;
    this.#probing = true;
    await this.#subscriber.ping().catch(ignore);
    this.#probing = false;
  }

  /** Resolves, once messages are coming, to the function that stops them. */
  async listen(channel: string, listener: Listener): Promise<() => void> {
    const entry = this.#channels.get(channel) ?? {
      listeners: new Set(),
      subscribed: this.#subscriber.subscribe(channel),
    };
    this.#channels.set(channel, entry);
    entry.listeners.add(listener);
    await entry.subscribed;
    return () => {
      if (!entry.listeners.delete(listener) || entry.listeners.size > 0) return;
      this.#channels.delete(channel);
      this.#subscriber.unsubscribe(channel).catch(ignore);
    };
  }

  /**
   * Asks `isDone` now and after each hint on these channels, until it says so, `timeoutMs` has passed or `signal`
   * aborts. No hint is missed between a check and the wait that follows it.
   */
  async until(names: string[], isDone: () => Promise<boolean>, timeoutMs: number, signal?: AbortSignal): Promise<void> {
    let hint = Promise.withResolvers<void>();
    let over = signal?.aborted ?? false;
    const onHint = () => hint.resolve();
    const onOver = () => {
      over = true;
      onHint();
    };
    const timer = setTimeout(onOver, timeoutMs);
    signal?.addEventListener('abort', onOver);
    this.on('gap', onHint);
    const listening = Promise.all(names.map((name) => this.listen(name, onHint)));
    try {
      await listening;
      while (!(await isDone()) && !over) {
        await hint.promise;
        hint = Promise.withResolvers();
      }
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener('abort', onOver);
      this.off('gap', onHint);
      for (const stop of await listening) stop();
    }
  }
}

/** For a failure that means only that the store has been closed. */
export function ignore(): void {}
