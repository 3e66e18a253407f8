// The operators' half of a random program, and the queue on which they get their results.
import {
  ADMIN,
  type Approval,
  approvalId,
  isEnded,
  isPaused,
  mainSessionKey,
  QUEUE_MODES,
  type Run,
} from '@brood/shared';
import { Process } from './process.ts';
import { QUEUE } from './settings.ts';
import type { World } from './world.ts';

const OPENINGS = { spawn: 2, converse: 2, main: 2, chat: 0.5 };
const MOVES = {
  send: 5,
  cancel: 2,
  retry: 1,
  reset: 0.8,
  delete: 0.5,
  update: 0.4,
  spawnAs: 1,
  sendAs: 0.5,
  main: 1,
  spawn: 0.5,
};
const MAX_MOVES = 4;
const PEOPLE = [ADMIN, { ...ADMIN, id: 'colleague' }];

export class Outside {
  readonly #world: World;
  #refusalsLeft = 0;
  #racesLeft = 2;
  readonly #gateway: Process;
  readonly #moves: Record<string, number>;
  #ambushes: number;
  #retries: number;

  constructor(world: World) {
    this.#world = world;
    this.#gateway = new Process(world, 'gateway');
    this.#moves = { ...world.random.skew(MOVES), chat: 0.2 };
    this.#ambushes = world.random.pick([0, 0, 1, 2]);
    this.#retries = world.random.pick([0, 1, 2, 4]);
  }

  start(): void {
    const { clock, random } = this.#world;
    for (let left = random.pick([1, 1, 1, 1, 2]); left > 0; left--) this.#make(random.weighted(OPENINGS));
    let atMs = 0;
    for (let left = random.int(0, MAX_MOVES); left > 0; left--) {
      // Mostly in the thick of things, and now and then when sessions have moved.
      atMs += random.chance(0.1) ? random.spread(1000, 30_000) : random.spread(2, 500);
      clock.after(atMs, () => this.#make(random.weighted(this.#moves)));
    }
  }

  /** A timer has gone off for this run, or for the mover. Chance alone would hardly ever race a request against its work item. */
  onTimer(id: string): void {
    const { clock, random, checker } = this.#world;
    if (this.#ambushes === 0 || !random.chance(0.3)) return;
    this.#ambushes--;
    const key = id === 'all' ? random.pick([...this.#world.db.moves.due.keys()]) : id;
    const target = checker.runs.get(id) ?? checker.runs.values().find(({ spec }) => spec.sessionKey === key);
    clock.after(this.#world.latencyMs() + (id === 'all' ? random.spread(0.1, 200) : 0), () =>
      this.#make(random.weighted(this.#moves), target),
    );
  }

  /** A run has ended without finishing. A retry races what follows from that, and sometimes a second retry. */
  onStopped(run: Run): void {
    const { clock, random } = this.#world;
    while (this.#retries > 0 && random.chance(0.4)) {
      this.#retries--;
      clock.after(random.spread(0.1, random.pick([5, 500, 20_000])), () => this.#make('retry', run));
    }
  }

  /** Nobody, one person or two decide, at nearly the same time as each other, as a cancel or a message, or as the expiry. */
  onAsked(run: Run, approval: Approval): void {
    const { clock, random, newText } = this.#world;
    const atMs = random.chance(0.1) ? approval.expiresAt - clock.now - 5 : random.spread(0.1, 500);
    const race = (act: () => void) => clock.after(Math.max(0, atMs) + random.spread(0.1, 10), act);
    const agreeing =
      approval.request.kind === 'question'
        ? { answer: newText('answer') }
        : { decision: 'allow', scope: random.chance(0.2) ? 'tree' : 'once' };
    for (const person of PEOPLE.slice(0, random.pick([0, 1, 1, 1, 2, 2]))) {
      const body = random.chance(0.75) ? agreeing : { decision: 'deny' };
      race(() => this.#ask({ type: 'decide', approvalId: approvalId(run.id, approval), body }, person));
    }
    if (this.#racesLeft === 0 || !random.chance(0.3)) return;
    this.#racesLeft--;
    race(() => this.#make(random.pick(['cancel', 'cancel', 'send']), run));
  }

  /** Returns whether the queue took the delivery. */
  take(delivery): boolean {
    const { faults, checker, random } = this.#world;
    // Some outages are long enough for the queue to count as down.
    if (faults.strikes('failed delivery', delivery.deliveryId)) this.#refusalsLeft ||= random.pick([1, 1, 8]);
    if (this.#refusalsLeft > 0) {
      this.#refusalsLeft--;
      return false;
    }
    checker.results.onReceived(delivery);
    return true;
  }

  #make(move: string, target = this.#target()): Promise<void> {
    return this.#ask(this.#actionFor(move, target));
  }

  async #ask(action, principal = ADMIN): Promise<void> {
    const { requests, random, checker, trace, newId } = this.#world;
    const idempotency = { key: newId(), chosen: random.chance(0.2) };
    trace?.note('outside', `asks ${JSON.stringify(action)}`);
    const reply = await requests.ask(this.#gateway, { from: 'outside', principal, action, idempotency });
    trace?.note('outside', `${action.type} is answered ${JSON.stringify(reply).slice(0, 200)}`);
    checker.onAnswer(action, reply);
    if (action.type === 'send' && reply.messageId && random.chance(0.3)) this.#withdraw(action.body.message, reply);
  }

  /** Races the run that is to read the message. */
  #withdraw(text: string, { sessionKey, messageId }): void {
    const { clock, random } = this.#world;
    clock.after(random.spread(0.1, 200), () => this.#ask({ type: 'withdraw', sessionKey, messageId, text }));
  }

  /** For choice a paused run, or else a live one; but any will do, even one that has moved. */
  #target(): Run | undefined {
    const { checker, random } = this.#world;
    const runs = [...checker.runs.values()];
    const likely = [runs.filter(isPaused), runs.filter(({ state }) => !isEnded(state))];
    return random.pick(likely.find((some) => some.length > 0 && random.chance(0.6)) ?? runs);
  }

  #actionFor(move: string, target: Run | undefined) {
    const { random, model, newText, clock } = this.#world;
    const main = mainSessionKey('main');
    const { id: runId, spec: { sessionKey = main } = {} } = target ?? {};
    const queueMode = random.pick([undefined, undefined, ...QUEUE_MODES]);
    const deliverTo = random.chance(0.3) ? QUEUE : undefined;
    const message = newText('message');
    const startAt = random.chance(0.25) ? Math.floor(clock.now + random.spread(1, 20_000)) - 5 : undefined;
    switch (move) {
      case 'spawn':
        return {
          type: 'spawn',
          body: { ...model.spawnArguments(), completionTarget: undefined, deliverTo: QUEUE, startAt },
        };
      case 'spawnAs':
        return {
          type: 'spawn',
          body: { ...model.spawnArguments(), requesterSessionKey: sessionKey, deliverTo, startAt },
        };
      case 'converse':
        return { type: 'createSession', body: { attended: true, message, queueMode, deliverTo } };
      case 'chat':
        return { type: 'channelMessage', channel: 'chat', body: { message, queueMode, sender: 'someone' } };
      case 'main':
      case 'send':
        return {
          type: 'send',
          sessionKey: move === 'main' ? main : sessionKey,
          body: { message, queueMode, deliverTo },
        };
      case 'sendAs':
        return {
          type: 'callTool',
          name: 'sessions_send',
          since: 0,
          body: { sessionKey: main, args: { sessionKey, message } },
        };
      case 'update':
        return { type: 'updateSession', sessionKey, body: { queueMode: queueMode ?? null } };
      case 'cancel':
        return { type: 'cancel', runId: runId ?? 'none' };
      case 'retry':
        return { type: 'retry', runId: runId ?? 'none', body: {} };
      default:
        return { type: `${move}Session`, sessionKey };
    }
  }
}
