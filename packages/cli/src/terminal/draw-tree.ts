import truncate from 'cli-truncate';
import stringWidth from 'string-width';
import { compact, elapsed, paint, STATUS_STYLES, titleOf, waitOf } from './format.ts';
import type { RunTree, TreeNode } from './run-tree.ts';
import { oneLine } from './text.ts';

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
export const FRAME_MS = 100;
const MARKS = { queued: '·', waiting: '◌', done: '✓', failed: '✗', timeout: '✗', cancelled: '-' };
/** Which runs keep their rows when not all fit. */
const PRECEDENCE = ['running', 'failed', 'timeout', 'waiting', 'queued', 'done', 'cancelled'];
/** What status, time and tokens take. */
const FIGURES_COLUMNS = 27;
const TITLE_COLUMNS = { min: 12, max: 56 };

/** The most relevant runs, each with its ancestors. */
function choose(nodes: TreeNode[], maxCount: number): Set<TreeNode> {
  const chosen = new Set<TreeNode>();
  for (const node of PRECEDENCE.flatMap((status) => nodes.filter(({ run }) => run.status === status))) {
    const missing = [];
    for (let at: TreeNode | undefined = node; at && !chosen.has(at); at = at.parent) missing.unshift(at);
    for (const one of missing.slice(0, maxCount - chosen.size)) chosen.add(one);
    if (chosen.size >= maxCount) break;
  }
  return chosen;
}

function* walk(node: TreeNode, chosen: Set<TreeNode>, prefix = '', indent = ''): Generator<[TreeNode, string]> {
  yield [node, prefix];
  const children = node.children.filter((child) => chosen.has(child));
  for (const child of children) {
    const [fork, below] = child === children.at(-1) ? ['└ ', '  '] : ['├ ', '│ '];
    yield* walk(child, chosen, indent + fork, indent + below);
  }
}

/** The tree as lines that fit `columns` by `rows`, the last being its summary. */
export function drawTree(tree: RunTree, stream: NodeJS.WriteStream, columns: number, rows: number): string[] {
  const { root, nodes } = tree;
  if (!root) return [];
  const now = Date.now();
  const dim = (text: string) => text && paint('dim', text, stream);
  const chosen = choose(nodes, nodes.length < rows ? nodes.length : Math.max(1, rows - 2));

  const named = [...walk(root, chosen)].map(([{ run, activity }, prefix]) => {
    const mark = run.status === 'running' ? SPINNER.charAt((now / FRAME_MS) % SPINNER.length) : MARKS[run.status];
    return { run, activity, name: `${dim(prefix)}${paint(STATUS_STYLES[run.status], mark, stream)} ${titleOf(run)}` };
  });
  const widest = named.reduce((max, { name }) => Math.max(max, stringWidth(name)), 0);
  const width = Math.min(widest, TITLE_COLUMNS.max, Math.max(TITLE_COLUMNS.min, columns - FIGURES_COLUMNS));

  const lines = named.map(({ run, activity, name }) => {
    const title = truncate(name, width);
    const tokens = run.usage.totalTokens > 0 ? compact(run.usage.totalTokens) : '';
    // A queued run's only activity is its set-up.
    const note = (run.status === 'queued' && oneLine(activity)) || (waitOf(run) ?? oneLine(run.error ?? activity));
    const status = paint(STATUS_STYLES[run.status], run.status.padEnd(9), stream);
    const figures = `${status} ${elapsed(run, now).padStart(6)} ${tokens.padStart(7)}`;
    const room = columns - width - FIGURES_COLUMNS - 1;
    const fitted = room > 3 ? truncate(note, room, { position: run.error || run.wait ? 'end' : 'start' }) : '';
    return `${title}${' '.repeat(Math.max(0, width - stringWidth(title)))}  ${figures}  ${dim(fitted)}`.trimEnd();
  });
  if (chosen.size < nodes.length) lines.push(dim(`… ${nodes.length - chosen.size} more`));
  return [...lines, dim(tree.summary())].slice(-rows).map((line) => truncate(line, columns));
}
