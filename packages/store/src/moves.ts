// The queue of moves to the history database, and what the mover reads. All of it reads Redis alone.
import {
  isAbridged,
  type MovedAnswer,
  type MovedRun,
  type MovedUsage,
  parseRun,
  RUN_FIELDS,
  type Session,
  SUMMARY_FIELDS,
} from '@brood/shared';
import { type Claim, ClaimLost, claimGuard } from './claim.ts';
import type { StoreContext } from './context.ts';
import { answerOfMove, FILES_VERSION, globalKeys, SESSION_FIELDS, treeKeys } from './keys.ts';
import { parseSession } from './records.ts';
import { usageRowsOf } from './usage.ts';
import type { Write } from './writer.ts';

/** What Redis has under a session's key. */
export interface SessionInRedis {
  /** Absent if it has moved, or was deleted. */
  session?: Session;
  /** Its runs that have ended, as summaries. */
  ended: MovedRun[];
  counters: Record<string, number>;
  hasWorkBelow: boolean;
  /** The database may still have an earlier session of this key, which was deleted. */
  isMasked: boolean;
}

/** What one batch takes of a session's transcript and files. */
export interface ContentsInRedis {
  /** The first entries that Redis has, and the position of the first. */
  lines: string[];
  from: number;
  /** The transcript's. */
  length: number;
  files: [name: string, data: string][];
  /** Absent if Redis has no files of it. */
  filesVersion?: string;
  hasAllFiles: boolean;
}

export class Moves {
  readonly #context: StoreContext;

  constructor(context: StoreContext) {
    this.#context = context;
  }

  /** Up to `most` of what is due, and the usage that has been counted. The same come again until `finish`. */
  async take(
    claim: Claim,
    most: number,
    epoch: number,
  ): Promise<{ sessionKeys: string[]; answerKeys: string[]; usage?: MovedUsage }> {
    const [due, usage] = await Promise.all([
      this.#write<string[] | false>(claim, ['takeMoves', most]),
      this.#write<[string, string[]] | false>(claim, ['takeUsage', String(epoch)]),
    ]);
    const members = due || [];
    return {
      usage: usage ? { epoch: Number(usage[0]), rows: usageRowsOf(usage[1]) } : undefined,
      sessionKeys: members.filter((member) => answerOfMove(member) === undefined),
      answerKeys: members.flatMap((member) => answerOfMove(member) ?? []),
    };
  }

  async finish(claim: Claim, { more }: { more: boolean }): Promise<void> {
    await this.#write(claim, ['finishMoves', more]);
  }

  async #write<Value>(claim: Claim, write: Write): Promise<Value> {
    const outcome = await this.#context.writer.commit<Value>([claimGuard(claim)], [write]);
    if (outcome.failed !== undefined) throw new ClaimLost();
    return outcome.value;
  }

  /** How many records have left Redis. */
  async departures(): Promise<number> {
    return Number(await this.#context.read('HGET', globalKeys.departures, 'count'));
  }

  async session(key: string): Promise<SessionInRedis> {
    const lines = (await this.#context.read<string>('sessionToMove', key)).split('\n');
    const [counted, workBelow, deletes] = lines;
    const firstRun = 3 + SESSION_FIELDS.length;
    const session = parseSession(lines.slice(3, firstRun));
    const ended: MovedRun[] = [];
    for (let at = firstRun; at < lines.length; at += 2 + SUMMARY_FIELDS.length) {
      const id = lines[at] as string;
      const fields = lines.slice(at + 2, at + 2 + SUMMARY_FIELDS.length);
      const run = session?.open.includes(id) ? undefined : parseRun(id, fields);
      if (run) ended.push({ run, fields, timeline: JSON.parse(lines[at + 1] as string) });
    }
    const pairs: string[] = JSON.parse(counted as string);
    const counters: Record<string, number> = {};
    for (let at = 0; at < pairs.length; at += 2) counters[pairs[at] as string] = Number(pairs[at + 1]);
    return { session, ended, counters, hasWorkBelow: workBelow !== '0', isMasked: deletes !== '0' };
  }

  /** Whether a fork in Redis shares this transcript. */
  async isShared(transcriptId: string): Promise<boolean> {
    return (await this.#context.read('HEXISTS', globalKeys.sharers, transcriptId)) === 1;
  }

  async isUnfinished(runId: string): Promise<boolean> {
    const [version, final] = await this.#context.read<(string | null)[]>('HMGET', treeKeys.run(runId), 'v', 'final');
    return version !== null && final === null;
  }

  /** All of a run, given its summary. There is none if it has changed since, or if the batch has no room for it. */
  async wholeRun(moved: MovedRun): Promise<MovedRun | undefined> {
    if (!isAbridged(moved.run) && !moved.run.spec.taskIsCut) return moved;
    const { id, version } = moved.run;
    const fields = await this.#context.read<(string | null)[] | null>(
      'ifRoom',
      'HMGET',
      treeKeys.run(id),
      'task',
      ...RUN_FIELDS,
    );
    const [task, ...rest] = fields ?? [];
    const run = parseRun(id, rest);
    if (run?.version !== version) return undefined;
    if (task && run.spec.taskIsCut) run.spec = { ...run.spec, task: JSON.parse(task), taskIsCut: undefined };
    return { run, timeline: moved.timeline };
  }

  /** A transcript's entries before position `to`, and its session's files, as far as the batch has room. */
  async contents(transcriptId: string, to: number): Promise<ContentsInRedis> {
    const { read } = this.#context;
    const reply = await read<string>('contentsToMove', transcriptId, Math.min(to, Number.MAX_SAFE_INTEGER));
    const lines = reply.split('\n');
    const [offset, held, filesVersion] = lines.splice(0, 3);
    const from = Number(offset);
    const length = from + Number(held);
    if (!filesVersion) return { from, length, lines, files: [], hasAllFiles: true };
    const key = treeKeys.files(transcriptId);
    const names = (await read<string[]>('HKEYS', key)).filter((name) => name !== FILES_VERSION);
    const values = await Promise.all(names.map((name) => read<[string] | null>('ifRoom', 'HMGET', key, name)));
    const files = names.flatMap((name, at): [string, string][] => (values[at] ? [[name, values[at][0]]] : []));
    return { from, length, lines, files, filesVersion, hasAllFiles: files.length === names.length };
  }

  /** `false` if the batch has no room for it. */
  async answer(key: string): Promise<MovedAnswer | undefined | false> {
    const { read } = this.#context;
    const [expiresAt, values] = await Promise.all([
      read<number>('PEXPIRETIME', globalKeys.answer(key)),
      read<[string | null] | null>('ifRoom', 'MGET', globalKeys.answer(key)),
    ]);
    if (!values) return false;
    return values[0] !== null && expiresAt > 0 ? { key, json: values[0], expiresAt } : undefined;
  }
}
