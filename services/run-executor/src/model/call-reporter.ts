// Counts this executor's calls to each model, and reports them to the throttle that all executors share.
import { adjustThrottle, type CallReport, type ProviderFailure } from '@brood/shared';
import type { Store } from '@brood/store';
import { LRUCache } from 'lru-cache';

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

export class CallReporter {
  readonly #store: Store;
  readonly #calls = new LRUCache<string, Calls>({
    max: MAX_MODELS,
    memoMethod: () => ({ report: emptyReport(this.#store.now()) }),
  });

  constructor(store: Store) {
    this.#store = store;
    store.providers.onThrottled = (model) => this.#calls.peek(model)?.report.sent && this.#reportSoon(model);
  }

  /** Resolves once Redis knows of the trouble that this process has seen. There is nothing to wait for if it has seen none. */
  reported(model: string): Promise<void> | undefined {
    return this.#calls.peek(model)?.writing;
  }

  noteSent(model: string): void {
    const calls = this.#calls.memo(model);
    const now = this.#store.now();
    if (!this.#store.providers.throttleOf(model) && !calls.writing && now - calls.report.from > RECENT_MS) {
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
    if (!this.#store.providers.throttleOf(model)) return;
    const { report } = this.#calls.memo(model);
    report.acceptedSentAt = Math.max(sentAt, report.acceptedSentAt ?? 0);
    this.#reportSoon(model);
  }

  noteRefused(model: string, trouble: ProviderFailure): void {
    this.#calls.memo(model).report.refused++;
    this.#noteTrouble(model, trouble);
  }

  #noteTrouble(model: string, trouble: ProviderFailure): void {
    const { report } = this.#calls.memo(model);
    const [pauseMs = 0, earlierMs = 0] = [trouble.pauseMs, report.trouble?.pauseMs];
    const latest = report.trouble && report.trouble.sentAt > trouble.sentAt ? report.trouble : trouble;
    report.trouble = { ...latest, pauseMs: Math.max(pauseMs, earlierMs) };
    this.#report(model);
  }

  #reportSoon(model: string): void {
    if (!this.#store.providers.throttleOf(model)) return;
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
      const fresh = emptyReport(this.#store.now());
      Object.assign(calls, { report: fresh, earlier: undefined, timer: undefined, isQueued: false });
      const whole = { ...report, from: earlier.from, sent: earlier.sent + report.sent };
      // This fails only when the store has been closed.
      await this.#store.providers
        .updateThrottle(model, (before, now) => adjustThrottle(before, whole, now))
        .catch(() => {});
      if (calls.writing === writing) calls.writing = undefined;
    };
    const writing: Promise<void> = (calls.writing ?? Promise.resolve()).then(send);
    calls.writing = writing;
  }
}
