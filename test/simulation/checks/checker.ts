import { isEnded, isRefusal, type Run, toolCallsOf } from '@brood/shared';
import { MAX_SKEW_MS } from '../process.ts';
import type { Commit } from '../store/database.ts';
import type { World } from '../world.ts';
import { Approvals } from './approvals.ts';
import { Budgets } from './budgets.ts';
import { checkCaps, checkCounters } from './caps.ts';
import { HistoryCheck } from './history.ts';
import { checkNothingLeft } from './leaks.ts';
import { Receipts } from './receipts.ts';
import { Results } from './results.ts';
import { broken } from './violation.ts';
import { Waits } from './waits.ts';

/** Judges every commit that lands, every answer that a caller gets, every lull, and the end. */
export class Checker {
  /** Every run as it was last saved, those that have moved too. */
  readonly runs = new Map<string, Run>();
  /** Those that were ended by a reset or a delete. */
  readonly endedIncarnations = new Set<string>();
  readonly results: Results;
  readonly budgets: Budgets;
  readonly #world: World;
  readonly #receipts: Receipts;
  readonly #waits: Waits;
  readonly #approvals: Approvals;
  readonly #history: HistoryCheck;
  /** For each run, the calls of its last reply that have no result yet. */
  readonly #unanswered = new Map<string, Map<number, { name: string; arguments: string }>>();
  #isRested = false;

  constructor(world: World) {
    this.#world = world;
    this.results = new Results(world);
    this.budgets = new Budgets(world);
    this.#receipts = new Receipts(world);
    this.#approvals = new Approvals(world);
    this.#waits = new Waits(world);
    this.#history = new HistoryCheck(world);
  }

  onCommit(commit: Commit): void {
    const { db } = this.#world;
    this.#isRested = false;
    // What a commit says it has read is not trusted: `before` is what was really there.
    const saved = commit.runs
      .filter(({ before, after }) => after && after !== before)
      .map(({ after: { id } }) => ({ before: this.runs.get(id), after: db.runs.get(id) }));
    for (const { before, after } of saved) {
      this.runs.set(after.id, after);
      this.#checkOutcome(before, after);
      if (!before) this.#receipts.onRun(after);
      if (!before && after.spec.retryOf) this.#waits.onRetry(after);
      if (before?.state.status !== after.state.status) checkCaps(this.#world, after, !before);
    }
    for (const { before, after } of commit.sessions) {
      if (!after) continue;
      this.#receipts.onSession(after);
      if (after.remainsOf || after.incarnation !== before.incarnation) this.endedIncarnations.add(before.incarnation);
    }
    const entries = commit.effects.filter(({ type }) => type === 'append');
    const answers = entries.flatMap((append) => this.#onEntry(append));
    for (const { before, after } of saved) this.#approvals.onRun(before, after, this.#unanswered.get(after.id));
    this.results.onCommit(saved, entries, answers);
    this.budgets.onCommit(commit);
    this.#waits.onCommit(commit);
    this.#history.onCommit(commit);
  }

  #checkOutcome(before: Run | undefined, { id, state, spec }: Run): void {
    const { tally, clock } = this.#world;
    const isEarly = clock.now + MAX_SKEW_MS < (spec.startAt ?? 0);
    !isEarly ||
      isEnded(state) ||
      state.wait?.for === 'start' ||
      broken(`startAt: ${id} is ${state.status} before its time`);
    if (!before) tally(`run at depth ${this.#world.db.sessions.get(spec.sessionKey)?.depth}`);
    if (before && isEnded(before.state)) {
      before.state === state || broken(`one outcome: ${id} was ${before.state.status}, and is now ${state.status}`);
    } else if (isEnded(state)) {
      tally(`outcome: ${state.code ?? state.status}`);
      if (state.status !== 'done') this.#world.outside.onStopped(this.runs.get(id));
    } else if (state.status === 'waiting' && before?.state.status !== 'waiting') tally(`wait for ${state.wait.for}`);
  }

  /** Returns the tool calls that the entry answers. */
  #onEntry({ entry, transcriptId }) {
    const { runId } = entry;
    const { spec, state } = this.runs.get(runId);
    const session = this.#world.db.sessions.get(spec.sessionKey);
    (session?.incarnation === spec.incarnation && session.transcriptId === transcriptId) ||
      broken(`one turn: ${runId} wrote to a transcript that is no longer its session's`);
    const open = this.#unanswered.get(runId) ?? new Map();
    // A stop may leave calls unanswered, and then nothing of the run follows its mark.
    if (entry.kind === 'stop' && isEnded(state)) return [];
    if (entry.role !== 'tool') {
      open.size === 0 || broken(`steps: ${runId} went on with a call unanswered`);
      if (entry.role === 'user') this.#receipts.onRead(entry);
      else {
        this.#unanswered.set(runId, new Map(toolCallsOf(entry.parts).entries()));
        this.#approvals.onReply(runId);
      }
      return [];
    }
    return entry.results.map(({ call, name, text }) => {
      const args = JSON.parse((open.get(call) ?? broken(`steps: a call of ${runId} was answered twice`)).arguments);
      const reply = JSON.parse(text);
      open.delete(call);
      this.#approvals.onResult(this.runs.get(runId), call, reply);
      this.#onReply(args, reply);
      if (args.action === 'cancel') for (const id of reply.cancelled ?? []) this.#waits.onCancelled(id);
      return { runId, name, reply };
    });
  }

  #onReply(args, reply): void {
    if (isRefusal(reply)) this.#world.tally(`refusal: ${reply.code}`);
    else if (reply.targetDisposition) this.#world.tally(`message ${reply.targetDisposition}`);
    this.#receipts.onReceipt(args.task ?? args.message, reply);
  }

  /** An answer to a request from outside. */
  onAnswer(action, reply): void {
    this.#onReply(action.body?.args ?? action.body ?? {}, reply.result ?? reply);
    if (action.type === 'decide') this.#approvals.onAnswer(action, reply);
    if (action.type === 'retry' && !isRefusal(reply)) this.#receipts.onRetried(action.runId, reply);
    if (action.type === 'withdraw' && !isRefusal(reply)) this.#receipts.onWithdrawn(action.text);
    if (action.type === 'cancel' && !isRefusal(reply)) this.#waits.onCancelled(action.runId);
  }

  /** No work is ready or in progress, so only a timer or a new request can move anything. */
  atRest(): void {
    if (this.#isRested) return;
    this.#isRested = true;
    this.#waits.atRest();
    this.results.atRest();
    checkCounters(this.#world);
  }

  atEnd(): void {
    const { db, requests } = this.#world;
    (db.agendas.isIdle && requests.isIdle) || broken('progress: work is in progress, and nothing will ever finish it');
    this.atRest();
    for (const { id, state } of db.unfinished()) broken(`progress: ${id} is ${state.status} for ever`);
    this.results.atEnd();
    this.#receipts.atEnd();
    checkNothingLeft(db);
    this.#history.atEnd();
  }
}
