// The fleet's one view of each model. Every executor reports how its calls went, and each report adjusts the throttle.
import { adjustThrottle, type CallReport, isStale, type Throttle, type Trouble } from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { StoreContext } from './context.ts';
import { globalKeys } from './keys.ts';
import { ignore } from './signals.ts';
import type { Write } from './writer.ts';

const REPORT_EVERY_MS = 100;
/** A model that is not throttled is not reported on, but its first refusal needs the rate of the last second or two. */
const RECENT_MS = 1000;
/** Model ids come from callers, so their number needs a bound. */
const MAX_MODELS = 1024;

interface Calls {
  report: CallReport;
  /** Those of the period before the report's, while there is no throttle. */
  earlier?: CallReport;
  timer?: NodeJS.Timeout;
  /** The last report that is being written, or waits to be. */
  writing?: Promise<void>;
  isQueued?: boolean;
}

const emptyReport = (from: number): CallReport => ({ from, sent: 0, refused: 0 });

export class Throttles {
  readonly #context: StoreContext;
  /** As this process last heard of them. Redis has the say on each permit. */
  readonly #known = new Map<string, Throttle>();
  readonly #calls = new LRUCache<string, Calls>({
    max: MAX_MODELS,
    memoMethod: () => ({ report: emptyReport(this.#context.fleet.now()) }),
  });

  constructor(context: StoreContext) {
    this.#context = context;
    context.signals.on('throttle', ({ model, throttle }) => this.#learn(model, throttle));
    context.signals.on('gap', () => this.load().catch(ignore));
  }

  /** Reads them all, and drops those that are out of date. */
  async load(): Promise<ReadonlyMap<string, Throttle>> {
    const pairs = await this.#context.read<string[]>('HGETALL', globalKeys.throttles);
    this.#known.clear();
    for (let at = 0; at < pairs.length; at += 2) {
      const [model = '', json = ''] = pairs.slice(at, at + 2);
      const throttle: Throttle = JSON.parse(json);
      if (isStale(throttle, this.#context.fleet.now())) this.#replace(model, json, undefined).catch(ignore);
      else this.#known.set(model, throttle);
    }
    return this.#known;
  }

  of(model: string): Throttle | undefined {
    return this.#known.get(model);
  }

  /** Resolves once Redis knows of the trouble that this process has seen. There is nothing to wait for if it has seen none. */
  reported(model: string): Promise<void> | undefined {
    return this.#calls.peek(model)?.writing;
  }

  noteSent(model: string): void {
    const calls = this.#calls.memo(model);
    const now = this.#context.fleet.now();
    if (!this.#known.has(model) && !calls.writing && now - calls.report.from > RECENT_MS) {
      calls.earlier = now - calls.report.from < 2 * RECENT_MS ? calls.report : undefined;
      calls.report = emptyReport(now);
    }
    calls.report.sent++;
    this.#reportSoon(model);
  }

  /** With `spent`, the provider has said that this call used up a limit. */
  noteAccepted(model: string, sentAt: number, spent?: { resetMs: number; perSecond?: number }): void {
    if (spent) {
      const [reason, pauseMs] = ['A stated limit is used up.', spent.resetMs];
      this.#noteTrouble(model, { cause: 'rate_limit', reason, sentAt, pauseMs, perSecond: spent.perSecond });
    }
    if (!this.#known.has(model)) return;
    const { report } = this.#calls.memo(model);
    report.acceptedSentAt = Math.max(sentAt, report.acceptedSentAt ?? 0);
    this.#reportSoon(model);
  }

  noteRefused(model: string, trouble: Trouble): void {
    this.#calls.memo(model).report.refused++;
    this.#noteTrouble(model, trouble);
  }

  #noteTrouble(model: string, trouble: Trouble): void {
    const { report } = this.#calls.memo(model);
    const [pauseMs = 0, earlierMs = 0] = [trouble.pauseMs, report.trouble?.pauseMs];
    const latest = report.trouble && report.trouble.sentAt > trouble.sentAt ? report.trouble : trouble;
    report.trouble = { ...latest, pauseMs: Math.max(pauseMs, earlierMs) };
    this.#report(model);
  }

  async clear(): Promise<void> {
    for (const model of [...(await this.load()).keys()]) await this.#update(model, () => undefined);
  }

  #learn(model: string, throttle: Throttle | undefined): void {
    const isNew = !this.#known.has(model);
    if (!throttle) return void this.#known.delete(model);
    this.#known.set(model, throttle);
    if (isNew && this.#calls.peek(model)?.report.sent) this.#reportSoon(model);
  }

  #reportSoon(model: string): void {
    if (!this.#known.has(model)) return;
    this.#calls.memo(model).timer ??= setTimeout(() => this.#report(model), REPORT_EVERY_MS).unref();
  }

  /** One report at a time. What is noted meanwhile goes into the next. */
  #report(model: string): void {
    const calls = this.#calls.memo(model);
    if (calls.isQueued) return;
    calls.isQueued = true;
    const send = async () => {
      const { report, earlier = emptyReport(report.from) } = calls;
      clearTimeout(calls.timer);
      const fresh = emptyReport(this.#context.fleet.now());
      Object.assign(calls, { report: fresh, earlier: undefined, timer: undefined, isQueued: false });
      const whole = { ...report, from: earlier.from, sent: earlier.sent + report.sent };
      await this.#update(model, (before, now) => adjustThrottle(before, whole, now)).catch(ignore);
      if (calls.writing === writing) calls.writing = undefined;
    };
    const writing: Promise<void> = (calls.writing ?? Promise.resolve()).then(send);
    calls.writing = writing;
  }

  async #update(model: string, decide: (before: Throttle | undefined, now: number) => Throttle | undefined) {
    for (;;) {
      const json = (await this.#context.read<string | null>('HGET', globalKeys.throttles, model)) ?? '';
      const now = this.#context.fleet.now();
      const stored: Throttle | undefined = json ? JSON.parse(json) : undefined;
      if (await this.#replace(model, json, decide(stored && !isStale(stored, now) ? stored : undefined, now))) return;
    }
  }

  /** Resolves to whether the stored throttle was still `json`. */
  async #replace(model: string, json: string, after: Throttle | undefined): Promise<boolean> {
    const { writer, signals } = this.#context;
    const before: Throttle | undefined = json ? JSON.parse(json) : undefined;
    const hasTurned = after?.since !== before?.since || after?.resumeAt !== before?.resumeAt;
    const writes: Write[] = [
      after ? ['HSET', globalKeys.throttles, model, JSON.stringify(after)] : ['HDEL', globalKeys.throttles, model],
    ];
    // Calls that were given a time at the old rate ask again.
    if (after?.since !== before?.since) writes.push(['HDEL', globalKeys.callTimes, model]);
    writes.push(['wakeForProvider', model.slice(0, model.indexOf('/'))]);
    const { failed } = await writer.commit([['is', json, 'HGET', globalKeys.throttles, model]], writes);
    if (failed) return false;
    this.#learn(model, after);
    if (hasTurned || after?.cause !== before?.cause) signals.broadcast({ type: 'throttle', model, throttle: after });
    return true;
  }
}
