// A model of what packages/store does with a `Change`. conformance.test.ts holds it to the real thing.
import { isDeepStrictEqual } from 'node:util';
import {
  type Change,
  controllersOf,
  destinationOf,
  type Effect,
  type Entry,
  hasReusableKey,
  isEnded,
  isFinal,
  isPaused,
  isPeriodAccountId,
  MOVE_DELAY_MS,
  movingAnswers,
  namesTaken,
  type Outbound,
  type Revision,
  type Run,
  type Session,
  sessionsToMove,
} from '@brood/shared';
import { type AgendaListener, Agendas, TURNS } from './agendas.ts';
import { History } from './history.ts';
import { Mailboxes } from './mailboxes.ts';
import { MoveQueue } from './moves.ts';
import { ProviderQueue } from './provider-queue.ts';
import { Hashes, Lists, Sums } from './tables.ts';

/** A change as it stood when it was sent. */
export interface Commit {
  runs: Revision<Run>[];
  sessions: Revision<Session>[];
  effects: Effect[];
  now: number;
  departuresSeen: number;
}

export const commitOf = ({ runs, sessions, effects, now, departuresSeen }: Change): Commit => ({
  now,
  departuresSeen,
  runs: [...runs.values()],
  sessions: [...sessions.values()],
  effects: [...effects],
});

export const isActive = (run: Run) => !isEnded(run.state);
export const isUndelivered = (run: Run) =>
  isFinal(run) && run.delivery.status === 'pending' && run.spec.requester.kind === 'session';

/** Records are never changed in place, so they are kept as they come, with no copy. */
export class Database {
  readonly runs = new Map<string, Run>();
  readonly sessions = new Map<string, Session>();
  readonly transcripts = new Lists<Entry>();
  readonly counters = new Sums();
  readonly accounts = new Sums();
  /** Principals' ledgers, which in Redis expire. */
  readonly periodAccounts = new Sums();
  readonly stashes = new Hashes<unknown>();
  readonly answers = new Map<string, unknown>();
  readonly outbounds = new Map<string, Outbound>();
  readonly orderedOutbounds = new Lists<string>();
  /** By destination. */
  readonly parked = new Lists<Outbound>();
  readonly mail = new Mailboxes((mailbox) => this.agendas.enqueue('wake', mailbox));
  readonly providers = new ProviderQueue((runId) => this.agendas.enqueue('wake', runId));
  readonly agendas: Agendas;
  readonly moves: MoveQueue;
  /** By transcript, how many of its entries have moved. */
  readonly offsets = new Map<string, number>();
  readonly history = new History();

  constructor(listener: AgendaListener) {
    this.agendas = new Agendas(listener);
    this.moves = new MoveQueue(this.agendas);
  }

  /** The history database may still have a deleted session of this key. */
  isMasked(key: string): boolean {
    return this.sessions.values().some(({ remainsOf }) => remainsOf === key);
  }

  hasWorkBelow(key: string): boolean {
    return this.runs.values().some((run) => controllersOf(run).includes(key) && (isActive(run) || isUndelivered(run)));
  }

  unfinished(): Run[] {
    return [...this.runs.values()].filter(({ state }) => !isEnded(state));
  }

  backlog(principalId: string): number {
    return this.unfinished().filter(({ spec }) => spec.authority.principal.id === principalId).length;
  }

  answer(once): unknown {
    return 'key' in once ? this.answers.get(once.key) : this.stashes.field(once.runId, once.name);
  }

  /** Every guard is judged on the state before the commit. */
  commit(commit: Commit, claim?) {
    const conflict = claim && !this.agendas.holds(claim) ? 'claim' : this.#conflictOf(commit);
    if (conflict) return { conflict };
    for (const revision of commit.runs) if (revision.after !== revision.before) this.#saveRun(revision);
    for (const revision of commit.sessions) if (revision.after !== revision.before) this.#saveSession(revision);
    for (const effect of commit.effects) this.#apply(effect, claim);
    for (const { table, key, name, by } of this.#sumsOf(commit)) table.add(key, name, by);
    for (const effect of commit.effects) if (effect.type === 'watchLedger') this.#watchLedger(effect);
    const at = commit.now + MOVE_DELAY_MS;
    for (const sessionKey of sessionsToMove(commit)) this.moves.add({ sessionKey }, at);
    for (const answerKey of movingAnswers(commit)) this.moves.add({ answerKey }, at);
    const keepsTurn = claim?.agenda === TURNS && this.agendas.holds(claim);
    return { unread: keepsTurn ? this.mail.inboxes.of(claim.member).length : 0 };
  }

  #conflictOf(commit: Commit): string | undefined {
    for (const { before } of commit.runs)
      if (before.version > 0 && this.runs.get(before.id)?.version !== before.version) return 'record';
    for (const { before } of commit.sessions)
      if ((this.sessions.get(before.key)?.version ?? 0) !== before.version) return 'record';
    for (const effect of commit.effects) {
      const conflict = this.#failedGuardOf(effect);
      if (conflict) return conflict;
    }
    const sums = this.#sumsOf(commit);
    for (const { table, key, name, max } of sums) {
      if (max === undefined) continue;
      const same = sums.filter((other) => other.key === key && other.name === name);
      if (same.reduce((sum, { by }) => sum + by, table.of(key, name)) > max) return 'cap';
    }
    if (namesTaken(commit).some((name) => this.moves.departed.get(name) > commit.departuresSeen)) return 'record';
  }

  pendingResults(id: string): number {
    return [...this.runs.values()].filter(
      (run) => run.spec.requester.runId === id && run.delivery.status === 'pending' && !isFinal(run),
    ).length;
  }

  #failedGuardOf(effect: Effect): string | false {
    switch (effect.type) {
      case 'expectIdle': {
        const isSame = isDeepStrictEqual(this.counters.get(effect.sessionKey) ?? {}, effect.counters);
        return (this.hasWorkBelow(effect.sessionKey) || !isSame) && 'record';
      }
      case 'expectDepartures':
        return this.moves.departures > effect.count && 'record';
      case 'restoreRun':
        return this.runs.has(effect.run.id) && 'record';
      case 'restoreSession':
        return (this.sessions.has(effect.session.key) || this.isMasked(effect.session.key)) && 'record';
      case 'expectNoSession':
        return this.sessions.has(effect.sessionKey) && 'record';
      case 'expectMail':
        return this.mail.inboxes.of(effect.mailbox).length !== effect.count && 'mail';
      case 'expectNoPendingResults':
        return this.pendingResults(effect.runId) > 0 && 'mail';
      case 'expectBacklog':
        return this.backlog(effect.principalId) >= effect.max && 'cap';
      case 'answer':
        return this.answer(effect.once) !== undefined && 'answered';
      default:
        return false;
    }
  }

  #sumsOf({ effects }: Commit) {
    const sums = [];
    for (const effect of effects) {
      if (effect.type === 'count') {
        const { sessionKey: key, counter: name, by, max } = effect;
        sums.push({ table: this.counters, key, name, by, max });
      } else if (effect.type === 'addToLedger') {
        for (const name in effect.add)
          sums.push({
            table: isPeriodAccountId(effect.accountId) ? this.periodAccounts : this.accounts,
            key: effect.accountId,
            name,
            by: effect.add[name],
            max: effect.max?.[name],
          });
      }
    }
    return sums;
  }

  #saveRun({ before: { id }, after: run }: Revision<Run>): void {
    const old = this.runs.get(id);
    if (!run) {
      this.runs.delete(id);
      this.stashes.delete(id);
      this.mail.remove(id);
      this.moves.depart();
      return;
    }
    this.runs.set(id, run);
    if (isEnded(run.state) && !(old && isEnded(old.state))) {
      this.stashes.delete(id);
      this.mail.latches.delete(id);
    }
    if (isFinal(run) && !(old && isFinal(old))) this.mail.settle(id, { paused: false });
    else if (isPaused(run) && !isPaused(old)) this.mail.settle(id, { paused: true });
  }

  #saveSession({ before, after }: Revision<Session>): void {
    const { key } = before;
    if (after) this.sessions.set(key, after);
    else {
      this.sessions.delete(key);
      this.mail.wakeThresholds.delete(key);
      this.moves.depart(hasReusableKey(before) ? key : undefined);
    }
  }

  #apply(effect: Effect, claim): unknown {
    const { agendas, mail } = this;
    switch (effect.type) {
      case 'append':
        return this.transcripts.push(effect.transcriptId, effect.entry);
      case 'dropEntries':
        this.offsets.set(effect.transcriptId, (this.offsets.get(effect.transcriptId) ?? 0) + effect.count);
        return this.transcripts.put(effect.transcriptId, this.transcripts.of(effect.transcriptId).slice(effect.count));
      case 'dropTranscript':
        this.offsets.delete(effect.transcriptId);
        return this.transcripts.delete(effect.transcriptId);
      case 'dropAnswer':
        this.answers.delete(effect.key);
        return this.moves.depart(effect.key);
      case 'queueMove':
        return this.moves.add(effect, effect.at);
      case 'restoreRun':
        return this.#restoreRun(effect);
      case 'restoreSession':
        return this.#restoreSession(effect);
      case 'schedule':
        return agendas.schedule(effect.turn, effect.lane);
      case 'deschedule':
        return agendas.deschedule(effect.run.id, effect.lane, claim?.member === effect.run.id);
      case 'enqueue':
        return agendas.enqueue(effect.kind, effect.id, effect.at);
      case 'dropTimer':
        return agendas.dropTimer(effect.kind, effect.id);
      case 'post':
        return mail.post(effect.mailbox, effect.mail);
      case 'consume':
        return mail.consume(effect.mailbox, effect.read, effect.kept);
      case 'setWakeThreshold':
        return mail.setWakeThreshold(effect.mailbox, effect.weight);
      case 'clearWakeThreshold':
        return mail.clearWakeThreshold(effect.mailbox);
      case 'awaitRuns': {
        const open = effect.runIds.filter((id) => this.runs.has(id) && !isFinal(this.runs.get(id)));
        return mail.latch(effect.runId, open, effect.count - (effect.runIds.length - open.length));
      }
      case 'joinProviderQueue':
        return this.providers.join(effect.run.id);
      case 'leaveProviderQueue':
        return this.providers.leave(effect.run.id);
      case 'leaveAccount':
        this.accounts.add(effect.accountId, 'runs', -1);
        return this.accounts.of(effect.accountId, 'runs') <= 0 && this.accounts.delete(effect.accountId);
      case 'dropCounters':
        return effect.only
          ? this.counters.drop(effect.sessionKey, effect.only)
          : this.counters.delete(effect.sessionKey);
      case 'send':
        return effect.parked ? this.#park(effect.outbound, effect.at) : this.#send(effect.outbound, effect.at);
      case 'unpark':
        return this.#unpark(effect.destination, effect.count, effect.probeAt);
      case 'sent':
        return this.#sent(effect.outboundId, effect.line);
      case 'stash':
        return this.stashes.put(effect.runId, effect.name, effect.value);
      case 'answer':
        if ('key' in effect.once) return this.answers.set(effect.once.key, effect.value);
        if (!this.runs.has(effect.once.runId)) return;
        return this.stashes.put(effect.once.runId, effect.once.name, effect.value);
      // Guards, sums, and what only watchers see.
      case 'expectMail':
      case 'expectNoPendingResults':
      case 'expectNoSession':
      case 'expectIdle':
      case 'expectDepartures':
      case 'dropFiles':
      case 'expectBacklog':
      case 'count':
      case 'addToLedger':
      case 'watchLedger':
      case 'approval':
      case 'reply':
      case 'openErasure':
      case 'noteErased':
      case 'pendingChanged':
        return;
      default:
        throw new Error(`the simulated store has no model of the effect "${effect.type}"`);
    }
  }

  #watchLedger({ accountId, runId, above, least }): void {
    const sum = (...names) => names.reduce((all, name) => all + this.periodAccounts.of(accountId, name), 0);
    if (least) {
      this.periodAccounts.put(accountId, 'leastTokens', least.tokens);
      this.periodAccounts.put(accountId, 'leastNanoUsd', least.nanoUsd);
    }
    const isNear =
      sum('inputTokens', 'outputTokens', 'lostTokens') >= above.tokens ||
      sum('nanoUsd', 'lostNanoUsd') >= above.nanoUsd;
    if (isNear && !sum('warnings')) this.agendas.enqueue('warn', `${runId}/${accountId}`);
  }

  #restoreRun({ run, ledgers }): void {
    this.runs.set(run.id, run);
    if (run.state.status !== 'done') this.mail.setWakeThreshold(run.id, 1);
    for (const { id } of run.spec.accounts) {
      const sums = this.accounts.has(id) ? {} : ledgers[id];
      for (const [name, sum] of Object.entries({ ...sums, runs: 1 })) this.accounts.add(id, name, sum);
    }
  }

  #restoreSession({ session, length, counters }): void {
    this.sessions.set(session.key, session);
    if (length > 0) this.offsets.set(session.transcriptId, length);
    for (const name in counters) this.counters.add(session.key, name, counters[name]);
  }

  #send(outbound: Outbound, at: number | undefined): void {
    const { id, line, attempts } = outbound;
    this.outbounds.set(id, outbound);
    if (line && attempts === 0) {
      this.orderedOutbounds.push(line, id);
      if (this.orderedOutbounds.of(line).length > 1) return;
    }
    this.agendas.enqueue('deliver', id, at);
  }

  #park(outbound: Outbound, probeAt: number): void {
    const destination = destinationOf(outbound);
    this.outbounds.set(outbound.id, outbound);
    this.parked.put(destination, [...this.parked.of(destination).filter(({ id }) => id !== outbound.id), outbound]);
    this.#unpark(destination, 0, probeAt);
  }

  #unpark(destination: string, count: number, probeAt: number): void {
    const parked = this.parked.of(destination).toSorted((a, b) => a.attempts - b.attempts);
    for (const { id } of parked.splice(0, count)) this.agendas.enqueue('deliver', id);
    this.parked.put(destination, parked);
    if (parked.length > 0 && !this.agendas.timers.has(`probe ${destination}`))
      this.agendas.enqueue('probe', destination, probeAt);
  }

  #sent(id: string, line: string | undefined): void {
    this.outbounds.delete(id);
    if (!line) return;
    const rest = this.orderedOutbounds.of(line).filter((other) => other !== id);
    this.orderedOutbounds.put(line, rest);
    if (rest.length > 0) this.agendas.enqueue('deliver', rest[0]);
  }
}
