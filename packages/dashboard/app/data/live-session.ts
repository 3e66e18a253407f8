import type { Phase, RunSummary, SnapshotEvent, TreeEvent } from '@brood/shared';
import { signal } from '@preact/signals';
import { sessionPath } from './api.ts';
import { LiveApprovals } from './live-approvals.ts';
import { type Connection, follow } from './stream.ts';
import { Transcript } from './transcript.ts';

/** A thousand children change far more often than is worth drawing. */
const REDRAW_MS = 100;

export type TimedRun = RunSummary & { phases: Phase[]; ready?: number };

function phasesAfter({ status, createdAt }: RunSummary, at: number, before?: Phase[]): Phase[] {
  const phases = before ?? [{ status: 'queued', at: createdAt }];
  const last = phases.at(-1);
  const isPhase = status === 'queued' || status === 'running' || status === 'waiting';
  // Just after a snapshot, events can be older than what it showed.
  return isPhase && last && last.status !== status && last.at <= at ? [...phases, { status, at }] : phases;
}

/** A session and everything below it, kept up to date by its events. */
export class LiveSession {
  readonly key: string;
  readonly transcript: Transcript;
  readonly approvals: LiveApprovals;
  readonly connection = signal<Connection>('connecting');
  /** In the order in which they became known. */
  readonly runs = signal<ReadonlyMap<string, TimedRun>>();
  /** The oldest runs are not among them. */
  readonly truncated = signal(false);
  #runs = new Map<string, TimedRun>();
  #snapshot = new Map<string, TimedRun>();
  #redraw: number | undefined;
  /** A snapshot has the reply so far after its runs. If it has none, the one that is shown is over. */
  #replyIsCurrent = false;

  constructor(key: string) {
    this.key = key;
    this.transcript = new Transcript(key);
    this.approvals = new LiveApprovals(key);
  }

  /** Without those of the sessions below it. */
  get ownRuns(): TimedRun[] {
    return [...(this.runs.value?.values() ?? [])].filter(({ sessionKey }) => sessionKey === this.key);
  }

  /** Returns the function that stops it. */
  start(): () => void {
    const stopping = new AbortController();
    const onConnection = (state: Connection) => {
      this.connection.value = state;
      this.#replyIsCurrent = false;
      // One that broke off begins again.
      this.#snapshot = new Map();
      if (state === 'live' && this.transcript.error.value) void this.transcript.load();
    };
    const path = `${sessionPath(this.key)}/events?detail=outline`;
    void follow(path, { onEvent: this.#onEvent, onConnection }, stopping.signal);
    return () => stopping.abort();
  }

  readonly #onEvent = (event: TreeEvent | SnapshotEvent): void => {
    const { transcript } = this;
    if (event.type === 'message') transcript.add(event.message);
    else if (event.type === 'pending') void transcript.loadPending();
    else if (event.type === 'approval') {
      this.approvals.add(event.approval);
      this.#publishSoon();
    } else if (event.type === 'delta' || event.type === 'setup') {
      transcript.addDelta(event.runId, event.offset, event.text);
      this.#replyIsCurrent = true;
    } else if (event.type === 'snapshot') {
      if (this.#snapshot.size === 0) this.approvals.reset();
      this.#runs = this.#snapshot;
      this.#snapshot = new Map();
      this.truncated.value = event.truncated === true;
      if (!this.#replyIsCurrent) transcript.reply.value = undefined;
      this.#publish();
      void transcript.load();
    } else if (event.type === 'run') this.#onRun(event);
  };

  #onRun({ run, runId, phases, at = 0 }: Extract<TreeEvent, { type: 'run' }>): void {
    if (phases) {
      if (this.#snapshot.size === 0) this.approvals.reset();
      this.#snapshot.set(runId, { ...run, phases });
      this.#replyIsCurrent = false;
      return;
    }
    const before = this.#runs.get(runId);
    const wasQueued = before?.status === 'queued';
    this.#runs.set(runId, { ...run, phases: phasesAfter(run, at, before?.phases) });
    const { reply } = this.transcript;
    // What a run that has only now started has shown is its set-up.
    if ((run.status !== 'running' || wasQueued) && reply.value?.runId === runId) reply.value = undefined;
    // A follow-up's card is shown at once, and Stop must know of every one that is shown.
    if (!before && run.sessionKey === this.key) this.#publish();
    else this.#publishSoon();
  }

  #publishSoon(): void {
    // The end of a snapshot publishes it, and not a part.
    if (this.#snapshot.size === 0) this.#redraw ??= window.setTimeout(() => this.#publish(), REDRAW_MS);
  }

  #publish(): void {
    clearTimeout(this.#redraw);
    this.#redraw = undefined;
    const runs = new Map(this.#runs);
    for (const { parentRunId = '', endedAt, deliveryStatus } of this.#runs.values()) {
      const parent = endedAt && deliveryStatus === 'pending' && runs.get(parentRunId);
      if (parent) runs.set(parentRunId, { ...parent, ready: (parent.ready ?? 0) + 1 });
    }
    this.runs.value = runs;
    this.approvals.publish();
  }
}
