// How fast the fleet may call one model, learned from how its provider answers. A model with no throttle has no limit.

export const PROVIDER_FAILURE_CAUSES = ['outage', 'rate_limit', 'quota', 'key'] as const;
export type ProviderFailureCause = (typeof PROVIDER_FAILURE_CAUSES)[number];

/** A provider has refused a call for a reason of its own, or has said that it will refuse the next. */
export interface ProviderFailure {
  cause: ProviderFailureCause;
  reason: string;
  /** When that call was sent. */
  sentAt: number;
  /** What the provider stated, if anything. */
  pauseMs?: number;
  perSecond?: number;
}

/** One process's calls to a model since its last report. */
export interface CallReport {
  from: number;
  sent: number;
  refused: number;
  /** When the latest call that was accepted was sent. */
  acceptedSentAt?: number;
  trouble?: ProviderFailure;
}

/** Running totals of all executors' calls. */
type Sample = [at: number, sent: number, refused: number];

type Phase =
  /** It accepts nothing, and gets one call now and then. */
  | { phase: 'probing' }
  /** It has accepted one again, and the rate doubles until it refuses one. */
  | { phase: 'recovering' }
  /** The rate stays near what it was seen to accept for `holdMs`, and then rises ever faster, in case the limit has. */
  | { phase: 'limited'; perSecond: number; holdMs: number };

export type Throttle = Phase & {
  cause: ProviderFailureCause;
  reason: string;
  /** When the phase began. Calls sent before that say nothing new. */
  since: number;
  /** No call goes before this time, nor sooner than `intervalMs` after the last. */
  resumeAt: number;
  intervalMs: number;
  updatedAt: number;
  samples: Sample[];
};

/** The gap between probes is this share of the failure's duration so far, which bounds how late a recovery is noticed. */
const PROBE = { share: 0.25, minMs: 1000, maxMs: 10_000 };
const RECOVERY = { perSecond: 10, doublesInMs: 500 };
/** The share of the accepted rate that is then used, and is given back over `holdMs`. */
const MARGIN = 0.03;
/** Finding the limit again costs a pause, so the rate holds for many times the last one. */
const HOLD = { pauses: 30, minMs: 3000, maxMs: 60_000 };
/** A few calls can be refused by chance, so a hold outgrows the last by at most this for each call that was measured. */
const HOLD_PER_CALL_MS = 250;
/** At this many times the measured rate the limit is taken to be gone, and the rate doubles as in a recovery. */
const LIMIT_GONE_AT = 1.5;
/** A first measure, or one with many refusals in it, can be far too low, so the limit is soon looked for again. */
const ROUGH = { refusedShare: 0.2, holdMs: 700 };
/** Lets the refusals of the calls in flight come in. */
const MIN_PAUSE_MS = 50;
/** One absurd `Retry-After` must not shut a model off for good. */
const MAX_PAUSE_MS = 3600_000;
/** Some providers refuse a few calls at any rate, and slowing down would not end that. */
const TOLERATED_SHARE = 0.08;
/** The rate is measured over a second, the shortest time that limits count in, or over a dozen calls if that is longer. */
const SAMPLES = { count: 12, apartMs: 100, minSpanMs: 1000 };
/** A throttle that allows this many calls a second holds nothing back. */
const UNLIMITED_PER_SECOND = 2000;
/** One that no call has confirmed for this long is out of date. */
const STALE_MS = 10 * 60_000;

const clamp = (value: number, { minMs, maxMs }: typeof HOLD | typeof PROBE) => Math.min(Math.max(value, minMs), maxMs);

export const isStale = ({ updatedAt, resumeAt }: Throttle, now: number): boolean =>
  now > Math.max(updatedAt, resumeAt) + STALE_MS;

/** Bounded, so that a rate stays finite however long no call is made. */
const doubling = (ms: number): number => 2 ** Math.min(ms / RECOVERY.doublesInMs, 64);

/** The share of a measured rate that is used after some time. */
function rateShareAt(ageMs: number, holdMs: number): number {
  const goneAtMs = holdMs * Math.cbrt((LIMIT_GONE_AT - 1 + MARGIN) / MARGIN);
  return ageMs < goneAtMs ? 1 - MARGIN + MARGIN * (ageMs / holdMs) ** 3 : LIMIT_GONE_AT * doubling(ageMs - goneAtMs);
}

function intervalAt(phase: Phase, ageMs: number): number {
  if (phase.phase === 'probing') return clamp(ageMs * PROBE.share, PROBE);
  if (phase.phase === 'recovering') return 1000 / (RECOVERY.perSecond * doubling(ageMs));
  return 1000 / (phase.perSecond * rateShareAt(ageMs, phase.holdMs));
}

/** A long pause says nothing about the rate, so measuring starts again at its end. */
function samplesSincePause({ samples, since, resumeAt }: Throttle, now: number): Sample[] {
  const [lastAt = 0] = samples.at(-1) ?? [];
  const hasJustEnded = lastAt < resumeAt && now >= resumeAt && resumeAt - since >= SAMPLES.minSpanMs;
  return hasJustEnded ? [[resumeAt, 0, 0]] : samples;
}

function withReport(samples: Sample[], { from, sent, refused }: CallReport, now: number): Sample[] {
  const earlier = samples.length > 0 ? samples : [[from, 0, 0] satisfies Sample];
  const [, allSent = 0, allRefused = 0] = earlier.at(-1) ?? [];
  // The last sample is the present, and is kept once it is far enough from the one before.
  const isSpaced = (earlier.at(-1)?.[0] ?? 0) - (earlier.at(-2)?.[0] ?? 0) >= SAMPLES.apartMs;
  return [...earlier.slice(0, isSpaced ? undefined : -1), [now, allSent + sent, allRefused + refused] as Sample].slice(
    -SAMPLES.count,
  );
}

function measure(samples: Sample[]): { accepted: number; perSecond: number; refusedShare: number } {
  const [[from = 0, sentBefore = 0, refusedBefore = 0] = [], [to = 0, sentNow = 0, refusedNow = 0] = []] = [
    samples[0],
    samples.at(-1),
  ];
  const [sent, refused] = [sentNow - sentBefore, refusedNow - refusedBefore];
  const accepted = sent - refused;
  return {
    accepted,
    perSecond: (1000 * accepted) / Math.max(to - from, SAMPLES.minSpanMs),
    // One refusal alone says little.
    refusedShare: (refused - 1) / sent,
  };
}

type ThrottleDraft = Omit<Throttle, 'intervalMs' | 'updatedAt' | 'samples'> & Phase;

function afterFailure(
  before: Throttle | undefined,
  trouble: ProviderFailure,
  samples: Sample[],
  now: number,
): ThrottleDraft {
  const { cause, reason, sentAt, pauseMs: statedMs = 0 } = trouble;
  const { accepted, perSecond: measured, refusedShare } = measure(samples);
  const isFresh = !before || sentAt > before.since;
  const isTolerated = cause === 'rate_limit' && statedMs === 0 && refusedShare < TOLERATED_SHARE;
  if (before && (isFresh ? isTolerated : before.phase === 'recovering')) return before;

  const pauseMs = Math.min(Math.max(statedMs, isFresh ? MIN_PAUSE_MS : 0), MAX_PAUSE_MS);
  const resumeAt = Math.max(before?.resumeAt ?? 0, now + pauseMs);
  const perSecond = trouble.perSecond ?? measured;
  if (cause === 'rate_limit' && perSecond > 0) {
    const since = isFresh ? now : before.since;
    const isRough =
      before?.phase !== 'limited' || refusedShare > ROUGH.refusedShare || (!isFresh && before.holdMs === ROUGH.holdMs);
    let holdMs = isRough ? ROUGH.holdMs : clamp(HOLD.pauses * (resumeAt - since), HOLD);
    if (!isRough && trouble.perSecond === undefined)
      holdMs = Math.min(holdMs, before.holdMs + (isFresh ? accepted * HOLD_PER_CALL_MS : 0));
    return { phase: 'limited', perSecond, holdMs, cause, reason, since, resumeAt };
  }
  const since = before?.phase === 'probing' ? before.since : now;
  const firstProbeAt = statedMs > 0 ? resumeAt : since + PROBE.minMs;
  return { phase: 'probing', cause, reason, since, resumeAt: Math.max(resumeAt, firstProbeAt) };
}

/** A model's throttle after a report. There is none while its provider takes all that is asked of it. */
export function adjustThrottle(before: Throttle | undefined, report: CallReport, now: number): Throttle | undefined {
  const { trouble, acceptedSentAt = 0 } = report;
  const samples = withReport(before ? samplesSincePause(before, now) : [], report, now);
  let draft: ThrottleDraft | undefined = before;
  if (trouble) draft = afterFailure(before, trouble, samples, now);
  else if (before?.phase === 'probing' && acceptedSentAt > before.since)
    draft = { ...before, phase: 'recovering', since: now };
  if (!draft) return undefined;

  const from = draft.phase === 'probing' ? draft.since : Math.max(draft.since, draft.resumeAt);
  const intervalMs = intervalAt(draft, Math.max(0, now - from));
  const isLifted = !trouble && 1000 / intervalMs > UNLIMITED_PER_SECOND;
  return isLifted ? undefined : { ...draft, intervalMs, updatedAt: now, samples };
}
