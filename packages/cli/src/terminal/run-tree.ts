import type { RunView, TreeEvent } from '@brood/client';
import { describeCall } from './describe-call.ts';
import { elapsed, formatUsage, pluralise, STATUS_STYLES } from './format.ts';

/** More than a row shows. */
const ACTIVITY_CHARS = 200;

export interface TreeNode {
  run: RunView;
  parent?: TreeNode;
  children: TreeNode[];
  /** The end of what it is writing, or of what its set-up prints. Not yet made printable. */
  activity: string;
  /** Its tool calls that have no result yet, by their position in the reply. */
  calls: Map<number, string>;
}

/** A run and its descendants, updated from their events. */
export class RunTree {
  readonly #rootId: string;
  readonly #nodes = new Map<string, TreeNode>();
  /** Runs whose events arrived before their parent's. */
  readonly #awaitingParent = new Map<string, RunView[]>();

  constructor(rootId: string) {
    this.#rootId = rootId;
  }

  get root(): TreeNode | undefined {
    return this.#nodes.get(this.#rootId);
  }

  get nodes(): TreeNode[] {
    return [...this.#nodes.values()];
  }

  get size(): number {
    return this.#nodes.size;
  }

  node(runId: string): TreeNode | undefined {
    return this.#nodes.get(runId);
  }

  /** Returns the runs that are new, or whose status has changed. */
  apply(event: TreeEvent): TreeNode[] {
    if (event.type === 'run') return this.update(event.run);
    const node = this.#nodes.get(event.runId);
    // The root's reply is shown by itself.
    if (node?.parent && event.type === 'delta') {
      node.activity = ((event.offset > 0 ? node.activity : '') + event.text).slice(-ACTIVITY_CHARS);
    } else if (node && event.type === 'setup') {
      node.activity = (event.text.trimEnd().split('\n').at(-1) || node.activity).slice(-ACTIVITY_CHARS);
    } else if (node && event.type === 'message' && event.message.role === 'assistant') {
      node.activity = '';
      node.calls = new Map(event.message.toolCalls.map((call, position) => [position, describeCall(call)]));
    } else if (node && event.type === 'message' && event.message.role === 'tool') {
      for (const { call } of event.message.results) node.calls.delete(call);
    }
    return [];
  }

  update(run: RunView): TreeNode[] {
    const known = this.#nodes.get(run.runId);
    if (known) {
      const changed = known.run.status !== run.status;
      known.run = run;
      if (changed) known.activity = '';
      if (run.endedAt !== undefined) known.calls.clear();
      return changed ? [known] : [];
    }
    const parentId = run.parentRunId ?? '';
    const parent = this.#nodes.get(parentId);
    if (!parent && run.runId !== this.#rootId) {
      const siblings = this.#awaitingParent.get(parentId) ?? [];
      this.#awaitingParent.set(parentId, siblings);
      siblings.push(run);
      return [];
    }
    const node = { run, parent, children: [], activity: '', calls: new Map() };
    this.#nodes.set(run.runId, node);
    parent?.children.push(node);
    return [node, ...(this.#awaitingParent.get(run.runId) ?? []).flatMap((child) => this.update(child))];
  }

  summary(): string {
    const runs = this.nodes.map(({ run }) => run);
    const statuses = Object.keys(STATUS_STYLES).flatMap((status) => {
      const count = runs.filter((run) => run.status === status).length;
      return count > 0 ? `${count} ${status}` : [];
    });
    const sum = (field: 'totalTokens' | 'usd') => runs.reduce((total, { usage }) => total + usage[field], 0);
    const parts = [
      `${pluralise(runs.length, 'run')}: ${statuses.join(', ')}`,
      this.root && elapsed(this.root.run),
      formatUsage({ totalTokens: sum('totalTokens'), usd: sum('usd') }),
    ];
    return parts.filter(Boolean).join(' · ');
  }
}
