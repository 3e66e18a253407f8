import type { Agent } from '../config/agents.ts';
import type { Config } from '../config/config.ts';
import { agentOf } from '../config/config.ts';
import type { Run } from '../records/run.ts';
import type { Session } from '../records/session.ts';
import { DAY_MS } from '../time.ts';
import type { Effect } from './effects.ts';

export const retentionMs = ({ session }: Config): number => Math.ceil(session.retentionDays * DAY_MS);

/** `after` is `before` for a record that was only relied on, and absent for one that is removed. */
export interface Revision<T> {
  before: T;
  after?: T;
}

/**
 * A unit of work: the writes of one atomic commit. The lifecycle's functions write into it, and touch nothing else;
 * the store applies all of it, or none if a record it names has changed meanwhile.
 */
export class Change {
  readonly runs = new Map<string, Revision<Run>>();
  readonly sessions = new Map<string, Revision<Session>>();
  readonly effects: Effect[] = [];
  readonly config: Config;
  readonly now: number;
  readonly newId: () => string;
  /** At least so many records had left Redis for the history database before anything was read for this change. */
  readonly departuresSeen: number;

  constructor(config: Config, now: number, newId: () => string, departuresSeen = 0) {
    this.departuresSeen = departuresSeen;
    this.config = config;
    this.now = now;
    this.newId = newId;
  }

  /** It writes nothing. */
  get isEmpty(): boolean {
    const unchanged = ({ before, after }: Revision<unknown>) => before === after;
    return this.effects.length === 0 && this.runs.values().every(unchanged) && this.sessions.values().every(unchanged);
  }

  /** The run as this change leaves it. */
  run(run: Run): Run {
    return this.runs.get(run.id)?.after ?? run;
  }

  /** The session as this change leaves it. */
  session(session: Session): Session {
    return this.sessions.get(session.key)?.after ?? session;
  }

  agent(id: string): Agent {
    return agentOf(this.config, id);
  }

  saveRun(run: Run, fields: Partial<Run> = {}): Run {
    const { before, after: latest = before } = this.runs.get(run.id) ?? { before: run };
    const { spec = latest.spec, state = latest.state, progress = latest.progress, delivery = latest.delivery } = fields;
    const after = { id: run.id, version: before.version + 1, spec, state, progress, delivery };
    this.runs.set(run.id, { before, after });
    return after;
  }

  saveSession(session: Session, fields: Partial<Session> = {}): Session {
    const { before, after: latest = before } = this.sessions.get(session.key) ?? { before: session };
    const after = Object.assign({ ...latest }, fields);
    // A key can be used again after a delete, and its versions must not be.
    after.version = before.version === 0 ? this.now * 1000 : before.version + 1;
    if (after.inHistory) after.inHistory = undefined;
    this.sessions.set(session.key, { before, after });
    return after;
  }

  relyOnRun(run: Run): void {
    if (!this.runs.has(run.id)) this.runs.set(run.id, { before: run, after: run });
  }

  relyOnSession(session: Session): void {
    if (!this.sessions.has(session.key)) this.sessions.set(session.key, { before: session, after: session });
  }

  removeRun(run: Run): void {
    this.runs.set(run.id, { before: this.runs.get(run.id)?.before ?? run });
  }

  removeSession(session: Session): void {
    this.sessions.set(session.key, { before: this.sessions.get(session.key)?.before ?? session });
  }

  /** Drops all that was decided so far. */
  discard(): void {
    this.runs.clear();
    this.sessions.clear();
    this.effects.length = 0;
  }

  add(effect: Effect): void {
    this.effects.push(effect);
  }
}
