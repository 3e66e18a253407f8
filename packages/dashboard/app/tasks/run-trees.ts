import type { TimedRun } from '../data/live-session.ts';

/** What the inspector shows at one time: one of the session's own runs, or all those that no known run asked for. */
export interface Tree {
  id: string;
  own?: TimedRun;
  roots: TimedRun[];
}

export interface Row {
  run: TimedRun;
  depth: number;
  /** Its position among its siblings, from 1, and how many they are. */
  position: number;
  siblings: number;
  children: number;
}

const OTHERS = 'others';

/** A session's runs and their descendants, as trees of parents and children. */
export class RunTrees {
  /** Oldest first. */
  readonly trees: Tree[] = [];
  readonly #runs: ReadonlyMap<string, TimedRun>;
  readonly #sessionKey: string;
  readonly #children: Map<string | undefined, TimedRun[]>;

  constructor(runs: ReadonlyMap<string, TimedRun>, sessionKey: string) {
    this.#runs = runs;
    this.#sessionKey = sessionKey;
    this.#children = Map.groupBy(runs.values(), (run) => this.parentOf(run)?.runId);
    const roots = this.#children.get(undefined) ?? [];
    const others = roots.filter((run) => run.sessionKey !== sessionKey);
    if (others.length > 0) this.trees.push({ id: OTHERS, roots: others });
    for (const own of roots.filter((run) => run.sessionKey === sessionKey))
      this.trees.push({ id: own.runId, own, roots: [own] });
  }

  parentOf(run: TimedRun): TimedRun | undefined {
    return run.sessionKey === this.#sessionKey ? undefined : this.#runs.get(run.parentRunId ?? '');
  }

  childrenOf(run: TimedRun): TimedRun[] {
    return this.#children.get(run.runId) ?? [];
  }

  /**
   * The tree that a run is in. Without one, the latest that is under way, or that delegated, or else the latest.
   * A follow-up that waits its turn is not under way, and one that was withdrawn never was.
   */
  treeOf(run: TimedRun | undefined): Tree | undefined {
    const parent = run && this.parentOf(run);
    if (parent) return this.treeOf(parent);
    if (run) return this.trees.find(({ roots }) => roots.includes(run));
    const delegated = (tree: Tree) => !tree.own || this.#isFanOut(tree);
    const unfinished = this.trees.filter(({ roots }) => roots.some(({ endedAt }) => !endedAt));
    const underWay = unfinished.filter(({ own }) => !own || own.startedAt);
    const kept = this.trees.filter(({ own }) => own?.code !== 'withdrawn');
    return (
      underWay.findLast(delegated) ??
      underWay.at(-1) ??
      unfinished[0] ??
      kept.findLast(delegated) ??
      kept.at(-1) ??
      this.trees.at(-1)
    );
  }

  #isFanOut({ own }: Tree): boolean {
    return own !== undefined && this.childrenOf(own).length > 0;
  }

  latestFanOut(): Tree | undefined {
    return this.trees.findLast((tree) => this.#isFanOut(tree));
  }

  /** The rows of the runs that match, and of those above them. */
  matchingRows(tree: Tree, matches: (run: TimedRun) => boolean): Row[] {
    const rows = this.rows(tree);
    const kept = new Set<TimedRun | undefined>();
    for (const { run } of rows.toReversed()) if (kept.has(run) || matches(run)) kept.add(run).add(this.parentOf(run));
    return rows.filter(({ run }) => kept.has(run));
  }

  /** Depth first, without what is below a collapsed run. */
  rows({ roots }: Tree, collapsed?: ReadonlySet<string>): Row[] {
    const rows: Row[] = [];
    const add = (runs: TimedRun[], depth: number) => {
      for (const [index, run] of runs.entries()) {
        const children = this.childrenOf(run);
        rows.push({ run, depth, position: index + 1, siblings: runs.length, children: children.length });
        if (!collapsed?.has(run.runId)) add(children, depth + 1);
      }
    };
    add(roots, 0);
    return rows;
  }

  /** The children whose results a run has yet to get, and which have yet to end. */
  awaitedBy(run: TimedRun): TimedRun[] {
    return this.childrenOf(run).filter(
      ({ endedAt, deliveryStatus }) => !endedAt && (run.waitingFor === 'calls' || deliveryStatus === 'pending'),
    );
  }
}
