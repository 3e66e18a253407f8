// The agents' half of a random program: each model call is answered with whatever a model might do next.
import { controllersOf, isEnded, isPaused, type Run } from '@brood/shared';
import { HEALTH_CHECK_PROMPT } from '../../services/run-executor/src/model/health-checks.ts';
import { ModelError } from '../../services/run-executor/src/model/model-error.ts';
import type { World } from './world.ts';

const MOVES = {
  ask: 2,
  spawn: 6,
  yield: 2,
  pause: 2,
  send: 3,
  wait: 1.5,
  cancel: 0.7,
  hang: 0.4,
  fail: 0.7,
  poison: 0.03,
};
const SPAWN_OPTIONS = {
  quiet: 1,
  private: 1,
  collector: 1,
  budget: 1,
  timeout: 1,
  cleanup: 1,
  fork: 0.5,
  visible: 0.5,
};
/** These two size a program. With no moves left every run just answers, so every program ends. */
const MAX_MOVES = 10;
const MAX_SPAWNS = 5;
/** Less than any prompt, so that the provider never counts more input than was reserved. */
const INPUT_TOKENS = 400;
const HANG_MS = 3000;

export class ScriptedModel {
  readonly #world: World;
  readonly #moves: Record<string, number>;
  readonly #spawnOptions: Record<string, number>;
  /** Each new child spawns one of its own, which is how a small program gets deep. */
  readonly #digs: boolean;
  /** Runs that kill whichever executor asks for their next step. */
  readonly #poisonous = new Set<string>();
  #movesLeft: number;
  #spawnsLeft: number;
  #hasSpawned = false;

  constructor(world: World) {
    const { random } = world;
    this.#world = world;
    this.#moves = { ...random.skew(MOVES), answer: 2 };
    this.#spawnOptions = { ...random.skew(SPAWN_OPTIONS), plain: 6 };
    this.#digs = random.chance(0.12);
    this.#movesLeft = random.int(2, MAX_MOVES);
    this.#spawnsLeft = this.#digs ? MAX_SPAWNS : random.int(1, MAX_SPAWNS - 1);
  }

  /** Stands in for a provider's SDK. The signal tells whose call it is. */
  doStream({ abortSignal: signal, maxOutputTokens, prompt }) {
    const { db, fleet, random, checker, trace } = this.#world;
    if (prompt[0].content[0]?.text === HEALTH_CHECK_PROMPT) return this.#checkHealth();
    const claims = fleet.consumers.flatMap(({ claims }) => (claims.size > 0 ? [...claims.values()] : []));
    const claim = claims.find((one) => one.agenda === 'run-executor' && one.signal === signal);
    const run = claim && db.runs.get(claim.member);
    return new Promise((resolve, reject) => {
      // Its executor is dead.
      if (!claim) return;
      if (!run) throw new ModelError({ message: 'too late', kind: 'permanent', mayHaveBilled: false });
      const executor = fleet.holderOf(claim.token);
      const move = this.#moveFor(run);
      const output = random.pick([1, maxOutputTokens]);
      const failure = move === 'fail' && this.#failure();
      trace?.note(executor.name, `asks the model for ${run.id}: ${move}`);
      if (!failure || failure.mayHaveBilled)
        checker.budgets.onBilled(run, INPUT_TOKENS + output, db.agendas.holds(claim));
      if (move === 'poison') return fleet.crash(executor);
      const onAbort = () => reject(signal.reason);
      signal.addEventListener('abort', onAbort);
      const reply = () => {
        signal.removeEventListener('abort', onAbort);
        if (failure) reject(failure);
        else resolve(streamOf(this.#callsFor(move, run), output));
      };
      executor.receive(reply, move === 'hang' ? HANG_MS : random.spread(1, 200));
    });
  }

  async #checkHealth() {
    if (this.#world.random.chance(0.5)) return streamOf([], 1);
    throw new ModelError({ message: 'an outage', kind: 'unavailable', mayHaveBilled: false });
  }

  #moveFor(run: Run): string {
    if (this.#poisonous.has(run.id)) return 'poison';
    const isFirst = run.progress.usage.totalTokens === 0;
    if (isFirst && this.#spawnsLeft > 0 && (this.#digs || !this.#hasSpawned)) return 'spawn';
    if (this.#movesLeft === 0) return 'answer';
    const move = this.#world.random.weighted(this.#moves);
    if (!this.#fits(move, run)) return 'answer';
    this.#movesLeft--;
    if (move === 'poison') this.#poisonous.add(run.id);
    return move;
  }

  /** Most moves that could only be refused are not worth their time. */
  #fits(move: string, run: Run): boolean {
    if (move === 'spawn') return this.#spawnsLeft > 0;
    if (move === 'ask') return this.#world.db.sessions.get(run.spec.sessionKey)?.attended === true;
    if (move === 'pause') return run.spec.kind === 'child';
    if (move === 'yield')
      return (
        this.#world.db.pendingResults(run.id) + this.#world.db.mail.weight(run.id) > 0 || this.#world.random.chance(0.2)
      );
    if (move === 'send' && run.spec.kind === 'root') return true;
    return !['send', 'wait', 'cancel'].includes(move) || this.#below(run).length > 0;
  }

  #failure(): ModelError {
    const { random } = this.#world;
    const kind = random.pick(['permanent', 'transient', 'unavailable', 'rate-limit'] as const);
    return new ModelError({
      message: `a ${kind} error`,
      kind,
      status: kind === 'rate-limit' ? 429 : 500,
      mayHaveBilled: random.chance(0.5),
    });
  }

  #below({ spec }: Run): Run[] {
    return [...this.#world.db.runs.values()].filter((run) => controllersOf(run).includes(spec.sessionKey));
  }

  /** A run below this one: for choice a paused one, or else a live one. */
  #target(run: Run): Run | undefined {
    const { random } = this.#world;
    const below = this.#below(run);
    const likely = [below.filter(isPaused), below.filter(({ state }) => !isEnded(state))];
    return random.pick(likely.find((some) => some.length > 0 && random.chance(0.7)) ?? below);
  }

  #callsFor(move: string, run: Run): [string, object][] {
    const { random } = this.#world;
    const until = random.pick(['all', 'any']);
    const runId = () => this.#target(run)?.id ?? 'last';
    const maybeYield = random.chance(0.5) ? [['sessions_yield', { until }]] : [];
    switch (move) {
      case 'spawn': {
        const count = this.#digs ? 1 : random.int(1, Math.min(3, Math.max(1, this.#spawnsLeft)));
        this.#hasSpawned = true;
        this.#spawnsLeft -= count;
        return [...Array.from({ length: count }, () => ['sessions_spawn', this.spawnArguments()]), ...maybeYield];
      }
      case 'yield':
        return [['sessions_yield', { until }]];
      case 'ask':
        return [['ask_user', { question: 'Which?' }]];
      case 'pause':
        return [['sessions_yield', { waitFor: 'message' }]];
      case 'send':
        return Array.from({ length: random.pick([1, 1, 2]) }, () => ['sessions_send', this.#sendArguments(run)]);
      case 'wait': {
        const [ids, timeoutSeconds] = [[runId(), runId()], random.pick([1, 10])];
        const wait = random.chance(0.5)
          ? ['agents_wait', { ids, until, timeoutSeconds }]
          : ['subagents', { action: 'wait', runIds: ids, until, timeoutSeconds }];
        return [wait, ...(random.chance(0.2) ? this.#callsFor(random.pick(['spawn', 'send']), run) : [])];
      }
      case 'cancel':
        return [['subagents', { action: 'cancel', runId: random.chance(0.2) ? 'all' : runId() }]];
      default:
        return [];
    }
  }

  spawnArguments(): object {
    const { random, newText } = this.#world;
    const options = {
      quiet: { expectsCompletionMessage: false },
      private: { completionTarget: 'parent' },
      collector: { collect: true, groupId: random.pick(['group', undefined]) },
      budget: { budget: random.chance(0.7) ? { tokens: random.int(4000, 20_000) } : { usd: 0.012 } },
      timeout: { runTimeoutSeconds: 1 },
      cleanup: { cleanup: 'delete' },
      fork: { context: 'fork' },
      visible: { visible: true },
    };
    const option = () => options[random.weighted(this.#spawnOptions)];
    return { task: newText('task'), ...option(), ...(random.chance(0.3) && option()) };
  }

  #sendArguments(run: Run): object {
    const { db, random, newText } = this.#world;
    const anywhere = run.spec.kind === 'root' && random.chance(0.4);
    const target = (!anywhere && this.#target(run)) || random.pick([...db.runs.values()]);
    return {
      sessionKey: target?.spec.sessionKey,
      message: newText('message'),
      mode: random.pick([undefined, undefined, undefined, 'steer', 'followup', 'followup', 'notify', 'resume']),
      timeoutSeconds: random.pick([0, 0, 1, 10]),
    };
  }
}

function streamOf(calls: [string, object][], outputTokens: number) {
  const events = calls.map(([toolName, args], place) => ({
    type: 'tool-call',
    toolCallId: `call-${place}`,
    toolName,
    input: JSON.stringify(args),
  }));
  if (calls.length === 0) events.push({ type: 'text-delta', id: 'text', delta: 'An answer.' });
  const usage = { inputTokens: { total: INPUT_TOKENS }, outputTokens: { total: outputTokens } };
  events.push({ type: 'finish', finishReason: { unified: 'stop' }, usage });
  const rest = events.values();
  return { stream: { getReader: () => ({ read: async () => rest.next(), cancel: async () => {} }) } };
}
