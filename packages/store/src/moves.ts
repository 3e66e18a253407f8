// The queue of moves to the history database, and what the mover reads. All of it reads Redis alone.
import {
  isAbridged,
  type MovedAnswer,
  type MovedRun,
  type MovedUsage,
  parseRun,
  RUN_FIELDS,
  type Run,
  type Session,
  SUMMARY_FIELDS,
} from '@brood/shared';
import { type Claim, ClaimLost, claimGuard } from './claim.ts';
import type { StoreContext } from './context.ts';
import { answerOfMove, FILES_VERSION, globalKeys, idOfIndexEntry, treeKeys } from './keys.ts';
import { parseSession, SESSION_FIELDS } from './records.ts';
import { readTimeline } from './run-timeline.ts';
import { usageRowsOf } from './usage.ts';
import type { Write } from './writer.ts';

/** What Redis has under a session's key. */
export interface SessionInRedis {
  /** Absent if it has moved, or was deleted. */
  session?: Session;
  /** Its runs that have ended. */
  ended: Run[];
  counters: Record<string, number>;
  hasWorkBelow: boolean;
  /** The database may still have an earlier session of this key, which was deleted. */
  isMasked: boolean;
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
    const { read } = this.#context;
    const [entries, fields, workBelow, pairs, deletes] = await Promise.all([
      read<string[]>('ZRANGE', treeKeys.runsOfSession(key), 0, -1),
      read<(string | null)[]>('HMGET', treeKeys.session(key), ...SESSION_FIELDS),
      read<number>('EXISTS', treeKeys.active(key), treeKeys.undelivered(key)),
      read<string[]>('HGETALL', treeKeys.counters(key)),
      read<number>('HEXISTS', globalKeys.deleting, key),
    ]);
    const session = parseSession(fields);
    const open = new Set(session?.open);
    const ids = entries.map(idOfIndexEntry).filter((id) => !open.has(id));
    const summary = async (id: string) => parseRun(id, await read('HMGET', treeKeys.run(id), ...SUMMARY_FIELDS));
    const counters: Record<string, number> = {};
    for (let at = 0; at < pairs.length; at += 2) counters[pairs[at] as string] = Number(pairs[at + 1]);
    const ended = (await Promise.all(ids.map(summary))).filter((run) => run !== undefined);
    return { session, ended, counters, hasWorkBelow: workBelow > 0, isMasked: deletes > 0 };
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
  async wholeRun(summary: Run): Promise<MovedRun | undefined> {
    const { read } = this.#context;
    const { id, version } = summary;
    const isWhole = !isAbridged(summary) && !summary.spec.taskIsCut;
    const [timeline, fields] = await Promise.all([
      readTimeline(read, id),
      isWhole || read<(string | null)[] | null>('ifRoom', 'HMGET', treeKeys.run(id), 'task', ...RUN_FIELDS),
    ]);
    if (fields === true) return { run: summary, timeline: timeline ?? [] };
    const [task, ...rest] = fields ?? [];
    const run = parseRun(id, rest);
    if (run?.version !== version) return undefined;
    if (task && run.spec.taskIsCut) run.spec = { ...run.spec, task: JSON.parse(task), taskIsCut: undefined };
    return { run, timeline: timeline ?? [] };
  }

  /** A transcript's first entries in Redis, as far as position `to` and the batch's room. `length` is the transcript's. */
  async entries(transcriptId: string, to: number): Promise<{ from: number; lines: string[]; length: number }> {
    const keys = [treeKeys.transcript(transcriptId), treeKeys.transcriptOffset(transcriptId)];
    const bound = Math.min(to, Number.MAX_SAFE_INTEGER);
    const [from, length, lines] = await this.#context.read<[number, number, string[]]>('firstEntries', ...keys, bound);
    return { from, lines, length };
  }

  /** As many of a session's files as the batch has room for. There is no `version` if it has none in Redis. */
  async files(transcriptId: string): Promise<{ version?: string; files: [string, string][]; isWhole: boolean }> {
    const { read } = this.#context;
    const key = treeKeys.files(transcriptId);
    const version = await read<string | null>('HGET', key, FILES_VERSION);
    if (version === null) return { files: [], isWhole: true };
    const names = (await read<string[]>('HKEYS', key)).filter((name) => name !== FILES_VERSION);
    const values = await Promise.all(names.map((name) => read<[string] | null>('ifRoom', 'HMGET', key, name)));
    const files = names.flatMap((name, at): [string, string][] => (values[at] ? [[name, values[at][0]]] : []));
    return { version, files, isWhole: files.length === names.length };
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
