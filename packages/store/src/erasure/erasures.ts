// An erasure's record, and its lists of what is left to do.
import {
  DAY_MS,
  type Effect,
  type Erasure,
  type ErasureTask,
  type ErasureView,
  erasureView,
  isFinal,
  parseRun,
  SUMMARY_FIELDS,
  WORK_ITEMS,
} from '@brood/shared';
import { type Claim, ClaimLost, claimGuard } from '../claim.ts';
import type { Commit } from '../commit.ts';
import type { StoreContext } from '../context.ts';
import { treeKeys } from '../keys.ts';
import { readJson } from '../reader.ts';
import type { Write } from '../writer.ts';
import { erasureKeys, SWEEP } from './keys.ts';
import { Marks, markWrite } from './marks.ts';
import { scanSet } from './scan.ts';

/** How long a finished erasure can be asked about. */
const KEEP_FINISHED_MS = 30 * DAY_MS;
const TASKS_AT_ONCE = 100;
const ERASURES_PER_SWEEP = 1000;
const MAX_KEPT = 100;

export function encodeErasure(commit: Commit, effect: Extract<Effect, { type: 'openErasure' | 'noteErased' }>): void {
  if (effect.type === 'openErasure') {
    commit.write('SET', erasureKeys.record(effect.erasure.id), JSON.stringify(effect.erasure));
    return;
  }
  const { erasureId: id, marks = [], task, runId, tombstoneKey } = effect;
  for (const mark of marks) commit.write(...markWrite(erasureKeys.marks(id), mark));
  if (task) commit.write('SADD', erasureKeys.tasks(id), JSON.stringify(task));
  if (tombstoneKey) commit.write('SADD', erasureKeys.awaited(id), treeKeys.session(tombstoneKey));
  if (!runId) return;
  commit.write('SADD', erasureKeys.awaited(id), treeKeys.run(runId));
  commit.write('HDEL', treeKeys.run(runId), 'task', 'wholeSpec', 'wholeProgress');
}

export class Erasures {
  readonly #context: StoreContext;

  constructor(context: StoreContext) {
    this.#context = context;
  }

  find(id: string): Promise<Erasure | undefined> {
    return readJson(this.#context.read, 'GET', erasureKeys.record(id));
  }

  async view(erasure: Erasure): Promise<ErasureView> {
    return erasureView(erasure, (await this.#context.read<string[]>('SMEMBERS', erasureKeys.kept(erasure.id))).sort());
  }

  /** Returns when the erasure `hasReached` a step, or the time is up. */
  until(id: string, hasReached: (step: Erasure['step']) => boolean, timeoutMs: number, signal: AbortSignal) {
    const isDone = async () => hasReached((await this.find(id))?.step ?? 'done');
    return this.#context.signals.until([erasureKeys.record(id)], isDone, timeoutMs, signal);
  }

  marks(id: string): Marks {
    return new Marks(this.#context, id);
  }

  async someTasks(id: string): Promise<ErasureTask[]> {
    const tasks = await this.#context.read<string[]>('SRANDMEMBER', erasureKeys.tasks(id), TASKS_AT_ONCE);
    return tasks.map((json) => JSON.parse(json));
  }

  async finishTasks(id: string, tasks: ErasureTask[]): Promise<void> {
    await this.#context.writer.write(['SREM', erasureKeys.tasks(id), ...tasks.map((task) => JSON.stringify(task))]);
  }

  /** How many records the mover has yet to delete. An emptied run that a session has yet to read does not count. */
  async countAwaited(id: string): Promise<number> {
    const { read, writer } = this.#context;
    const isOver = async (key: string) => {
      const fields = await read<(string | null)[]>('HMGET', key, ...SUMMARY_FIELDS);
      const run = parseRun('', fields);
      return fields[0] === null || (run !== undefined && isFinal(run) && run.delivery.status === 'pending');
    };
    for await (const keys of scanSet(read, erasureKeys.awaited(id))) {
      const areOver = await Promise.all(keys.map(isOver));
      const over = keys.filter((_, at) => areOver[at]);
      if (over.length > 0) await writer.write(['SREM', erasureKeys.awaited(id), ...over]);
    }
    return read('SCARD', erasureKeys.awaited(id));
  }

  async noteKept(id: string, sentence: string): Promise<void> {
    const key = erasureKeys.kept(id);
    await this.#context.writer.commit([['max', MAX_KEPT - 1, 'SCARD', key]], [['SADD', key, sentence]]);
  }

  /** Goes on to a step, and asks for the work item that does it. */
  async advance(erasure: Erasure, step: Erasure['step'], claim: Claim): Promise<void> {
    const { writer, fleet } = this.#context;
    const { id } = erasure;
    const key = erasureKeys.record(id);
    const saved = { ...erasure, step, finishedAt: step === 'done' ? fleet.now() : undefined };
    const enqueue = (member: string): Write => ['enqueue', WORK_ITEMS.erase, member];
    const next: Record<Erasure['step'], Write[]> = {
      records: [],
      history: [enqueue(`erase ${id}`)],
      copies: [['SADD', erasureKeys.sweepQueue, id], enqueue('sweepErased all')],
      files: [['SREM', erasureKeys.sweepQueue, id], ['UNLINK', erasureKeys.marks(id)], enqueue(`erase ${id}`)],
      done: [
        ['PEXPIRE', key, KEEP_FINISHED_MS],
        ['PEXPIRE', erasureKeys.kept(id), KEEP_FINISHED_MS],
        enqueue('rewriteLog all'),
      ],
    };
    const writes: Write[] = [['SET', key, JSON.stringify(saved)], ...next[step], ['PUBLISH', key, '']];
    if ((await writer.commit([claimGuard(claim)], writes)).failed) throw new ClaimLost();
  }

  /** The erasures that are due to be swept, and their marks together. It keeps what a sweep that broke off has added. */
  async beginSweep(): Promise<{ erasures: Erasure[]; marks: Marks }> {
    const { read, writer } = this.#context;
    const ids = await read<string[]>('SRANDMEMBER', erasureKeys.sweepQueue, ERASURES_PER_SWEEP);
    const sets = [SWEEP, ...ids].map(erasureKeys.marks);
    await writer.write(['ZUNIONSTORE', erasureKeys.marks(SWEEP), sets.length, ...sets, 'AGGREGATE', 'MAX']);
    const erasures = (await Promise.all(ids.map((id) => this.find(id)))).filter((one) => one !== undefined);
    return { erasures, marks: this.marks(SWEEP) };
  }

  async endSweep(claim: Claim): Promise<void> {
    await this.#context.writer.commit([claimGuard(claim)], [['UNLINK', erasureKeys.marks(SWEEP)]]);
  }

  /** How long the costly work of this name is still put off. */
  async pausedMs(name: string): Promise<number> {
    return Math.max(0, await this.#context.read<number>('PTTL', erasureKeys.pause(name)));
  }

  async pause(name: string, durationMs: number): Promise<void> {
    await this.#context.writer.write(['SET', erasureKeys.pause(name), '', 'PX', String(Math.ceil(durationMs) + 1)]);
  }
}
