import type { RunView, TreeEvent, Usage } from '@brood/client';
import { RunTree, type TreeNode } from '../terminal/run-tree.ts';

/** The trees of a conversation. There can be several at once, since a message to a waiting run starts another. */
export class Forest {
  readonly #treeOf = new Map<string, RunTree>();
  readonly #trees: RunTree[] = [];
  readonly #unfinished = new Map<RunTree, Set<string>>();
  readonly usage: Pick<Usage, 'totalTokens' | 'usd'> = { totalTokens: 0, usd: 0 };

  /** Oldest first. */
  get trees(): readonly RunTree[] {
    return this.#trees;
  }

  /** Those with a run that has not ended. */
  get active(): RunTree[] {
    return [...this.#unfinished.keys()];
  }

  get nodes(): TreeNode[] {
    return this.#trees.flatMap((tree) => tree.nodes);
  }

  /** Returns the tree that this event has ended, if any. */
  apply(event: TreeEvent): RunTree | undefined {
    if (event.type === 'run') return this.update(event.run);
    this.#treeOf.get(event.runId)?.apply(event);
    return undefined;
  }

  update(run: RunView): RunTree | undefined {
    const tree = this.#treeOf.get(run.runId) ?? this.#treeOf.get(run.parentRunId ?? '') ?? this.#add(run);
    this.#treeOf.set(run.runId, tree);
    const before = tree.node(run.runId)?.run;
    // Just after a snapshot, events can be older than what it showed.
    if (before?.endedAt !== undefined && run.endedAt === undefined) return undefined;
    tree.update(run);
    this.usage.totalTokens += run.usage.totalTokens - (before?.usage.totalTokens ?? 0);
    this.usage.usd += run.usage.usd - (before?.usage.usd ?? 0);

    const unfinished = this.#unfinished.get(tree) ?? new Set();
    if (run.endedAt === undefined) this.#unfinished.set(tree, unfinished.add(run.runId));
    else if (unfinished.delete(run.runId) && unfinished.size === 0 && this.#unfinished.delete(tree)) return tree;
    return undefined;
  }

  #add({ runId }: RunView): RunTree {
    const tree = new RunTree(runId);
    this.#trees.push(tree);
    return tree;
  }
}
