// The record of admin actions: one sorted set, whose members sort by time as text.
import {
  type AuditEntry,
  type AuditPage,
  type AuditQuery,
  type Config,
  DAY_MS,
  isRefusal,
  Refused,
} from '@brood/shared';
import type { StoreContext } from './context.ts';
import { globalKeys, indexEntry } from './keys.ts';

/** So many entries are looked through for one page, which may then be short. */
const MAX_SCANNED = 5000;

const idOf = (member: string): string => member.slice(0, member.indexOf(' '));

export class AuditLog {
  readonly #context: StoreContext;
  readonly #config: () => Config;
  #count = 0;

  constructor(context: StoreContext, config: () => Config) {
    this.#context = context;
    this.#config = config;
  }

  /**
   * Records an action before it is done, so that no crash can leave one unrecorded, and its outcome afterwards.
   * `whenDone` is added only if it succeeds, for what is safe to keep only once it has been validated.
   */
  async record<T>(asked: Omit<AuditEntry, 'at'>, act: () => Promise<T>, whenDone?: Partial<AuditEntry>): Promise<T> {
    const { writer, fleet, processId } = this.#context;
    const { days, maxEntries } = this.#config().audit;
    const entry = { at: fleet.now(), ...asked };
    // Entries of one millisecond keep their order within a process.
    const id = indexEntry(entry.at, (++this.#count).toString(36).padStart(6, '0') + processId.slice(0, 6));
    const begun = `${id} ${JSON.stringify(entry)}`;
    await writer.write(
      ['ZADD', globalKeys.audit, 0, begun],
      [
        'ZREMRANGEBYLEX',
        globalKeys.audit,
        '-',
        `(${indexEntry(Math.max(0, Math.floor(entry.at - days * DAY_MS)), '')}`,
      ],
      ['ZREMRANGEBYRANK', globalKeys.audit, 0, -maxEntries - 1],
    );
    let ending: Partial<AuditEntry> = { outcome: 'error' };
    try {
      const value = await act();
      ending = isRefusal(value) ? { outcome: value.code } : { ...whenDone, outcome: 'ok' };
      return value;
    } catch (error) {
      if (error instanceof Refused) ending = { outcome: error.refusal.code };
      throw error;
    } finally {
      const ended = `${id} ${JSON.stringify({ ...entry, ...ending })}`;
      await writer.write(['ZREM', globalKeys.audit, begun], ['ZADD', globalKeys.audit, 0, ended]);
    }
  }

  /** Newest first. */
  async read({ actor, since, limit, cursor }: AuditQuery): Promise<AuditPage> {
    const range = [cursor ? `(${cursor}` : '+', since && since > 0 ? `[${indexEntry(since, '')}` : '-', 'BYLEX', 'REV'];
    const count = actor ? MAX_SCANNED : limit + 1;
    const members = await this.#context.read<string[]>('ZRANGE', globalKeys.audit, ...range, 'LIMIT', 0, count);
    const matching = members
      .map((member) => ({ id: idOf(member), entry: JSON.parse(member.slice(member.indexOf(' '))) as AuditEntry }))
      .filter(({ entry }) => !actor || entry.actor === actor);
    const page = matching.slice(0, limit);
    const lastScanned = members.length === count ? members.at(-1) : undefined;
    const nextCursor = matching.length > limit ? page.at(-1)?.id : lastScanned && idOf(lastScanned);
    return { entries: page.map(({ entry }) => entry), nextCursor };
  }
}
