// How a session names the runs that it controls.
import {
  type Actor,
  controllersOf,
  invalid,
  isAbridged,
  isEnded,
  mayRead,
  RECENT_MS,
  type Run,
  refuse,
  runIdSchema,
  shownStatus,
} from '@brood/shared';
import type { Store } from '@brood/store';

const MAX_CANDIDATES_SHOWN = 20;
/** A client may come back days later. Runs that ended before these are still found by their ids. */
const LISTED_FOR_CLIENT = { active: Number.MAX_SAFE_INTEGER, ended: 1000 };

const controls = ({ session, authority }: Actor, run: Run): boolean =>
  controllersOf(run).includes(session.key) && mayRead(authority.principal, run);

/** Resolves names among the runs that `subagents` lists, which it reads at most once. */
export class RunTargets {
  readonly #store: Store;
  readonly #actor: Actor;
  #listed: Promise<Run[]> | undefined;

  constructor(store: Store, actor: Actor) {
    this.#store = store;
    this.#actor = actor;
  }

  /** The active and recent runs of the session's tree, in the order of their spawns. */
  listed(): Promise<Run[]> {
    this.#listed ??= this.#read().then((runs) => runs.filter((run) => controls(this.#actor, run)));
    return this.#listed;
  }

  async #read(): Promise<Run[]> {
    const { indexes } = this.#store;
    const { key, passive } = this.#actor.session;
    return passive
      ? (await indexes.latestControlledRuns(key, LISTED_FOR_CLIENT)).runs
      : indexes.controlledRuns(key, this.#store.now() - RECENT_MS);
  }

  /** A client's list reaches far back, so a name matches active or recent runs before older ones. */
  #preferRecent(runs: Run[]): Run[] {
    const since = this.#store.now() - RECENT_MS;
    const recent = runs.filter(({ state }) => !isEnded(state) || state.endedAt >= since);
    return recent.length > 0 ? recent : runs;
  }

  /** The runs that a handle names: none, one, or for `all` every one. An ambiguous name is refused. */
  async find(handle: string): Promise<Run[]> {
    if (runIdSchema.safeParse(handle).success) {
      const run = await this.#store.records.run(handle);
      return run && controls(this.#actor, run) ? [run] : [];
    }
    const named = this.#named(handle, await this.listed());
    return named.some(isAbridged) ? this.#store.records.runs(named.map(({ id }) => id)) : named;
  }

  #named(handle: string, listed: Run[]): Run[] {
    if (handle === 'all') return this.#preferRecent(listed);
    if (/^\d+$/.test(handle)) return listed.filter((_, index) => index + 1 === Number(handle));
    const ownChildren = listed.filter(
      ({ spec: { requester } }) => requester.kind === 'session' && requester.sessionKey === this.#actor.session.key,
    );
    if (handle === 'last') return (ownChildren.length > 0 ? ownChildren : listed).slice(-1);
    const ofSession = listed.filter(({ spec }) => spec.sessionKey === handle);
    if (ofSession.length > 0) return [ofSession.find(({ state }) => !isEnded(state)) ?? (ofSession.at(-1) as Run)];
    // A retry takes over its task's name.
    const latest = listed.filter(({ progress }) => !progress.retriedBy);
    const exact = latest.filter(({ spec }) => spec.taskName === handle);
    const named = this.#preferRecent(
      exact.length > 0 ? exact : latest.filter(({ spec }) => spec.taskName?.startsWith(handle)),
    );
    return named.length > 1 ? refuseAmbiguous(handle, named, listed) : named;
  }

  /** The distinct runs that these handles name, and the handles that name none. */
  async findEach(handles: string[]): Promise<{ runs: Run[]; unknown: string[] }> {
    const found = await Promise.all(handles.map((handle) => this.find(handle)));
    const runs = [...new Map(found.flat().map((run) => [run.id, run])).values()];
    return { runs, unknown: handles.filter((_, position) => found[position]?.length === 0) };
  }

  async findOrRefuse(handle: string): Promise<Run[]> {
    const found = await this.find(handle);
    const error = `${JSON.stringify(handle)} names none of this session's sub-agents. See subagents, action "list".`;
    return found.length > 0 || handle === 'all' ? found : refuse(invalid('not_found', error));
  }
}

function refuseAmbiguous(name: string, candidates: Run[], listed: Run[]): never {
  const shown = candidates.slice(0, MAX_CANDIDATES_SHOWN).map((run) => ({
    index: listed.indexOf(run) + 1,
    runId: run.id,
    taskName: run.spec.taskName,
    status: shownStatus(run),
  }));
  return refuse(
    invalid('ambiguous_target', `${JSON.stringify(name)} is ambiguous. Use one of: ${JSON.stringify(shown)}`),
  );
}
