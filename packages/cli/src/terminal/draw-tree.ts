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
/** Below this, what a run is doing takes the place of its status, which its mark shows, and of its tokens. */
const NARROW_COLUMNS = 72;
const TIME_COLUMNS = 8;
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

/** What a run is doing, and the end at which to shorten that. */
function noteOf({ run, activity, calls }: TreeNode, isNarrow: boolean): [string, 'start' | 'end'] {
  // The run above it says why.
  if (run.code === 'ancestor_ended') return ['', 'end'];
  const [call] = calls.values();
  // A queued run's only activity is its set-up.
  if (run.status === 'queued' && oneLine(activity)) return [oneLine(activity), 'start'];
  const wait = run.waitingFor === 'approval' ? `for you${call ? `: ${call}` : ''}` : waitOf(run);
  const said =
    (wait && isNarrow ? `waiting ${wait}` : wait) ??
    run.error ??
    (call && calls.size > 1 ? `${call} (+${calls.size - 1})` : call);
  return said === undefined ? [oneLine(activity), 'start'] : [oneLine(said), 'end'];
}

/** The tree as lines that fit `columns` by `rows`, the last being its summary. */
export function drawTree(tree: RunTree, stream: NodeJS.WriteStream, columns: number, rows: number): string[] {
  const { root, nodes } = tree;
  if (!root) return [];
  const now = Date.now();
  const dim = (text: string) => text && paint('dim', text, stream);
  const chosen = choose(nodes, nodes.length < rows ? nodes.length : Math.max(1, rows - 2));

  const named = [...walk(root, chosen)].map(([node, prefix]) => {
    const { run } = node;
    const mark = run.status === 'running' ? SPINNER.charAt((now / FRAME_MS) % SPINNER.length) : MARKS[run.status];
    return { node, name: `${dim(prefix)}${paint(STATUS_STYLES[run.status], mark, stream)} ${titleOf(run)}` };
  });
  const widest = named.reduce((max, { name }) => Math.max(max, stringWidth(name)), 0);
  const isNarrow = columns < NARROW_COLUMNS;
  const left = columns - (isNarrow ? TIME_COLUMNS : FIGURES_COLUMNS);
  // A long title must leave room for the commands.
  const share = named.some(({ node }) => noteOf(node, isNarrow)[0]) ? 0.4 : 1;
  const width = Math.min(widest, TITLE_COLUMNS.max, Math.max(TITLE_COLUMNS.min, Math.floor(left * share)));

  const lines = named.map(({ node, name }) => {
    const { run } = node;
    const title = truncate(name, width);
    const tokens = run.usage.totalTokens > 0 ? compact(run.usage.totalTokens) : '';
    const [note, position] = noteOf(node, isNarrow);
    const status = paint(STATUS_STYLES[run.status], run.status.padEnd(9), stream);
    const time = elapsed(run, now).padStart(6);
    const figures = isNarrow ? time : ` ${status} ${time} ${tokens.padStart(7)}`;
    const room = left - width - 1;
    const fitted = room > 3 ? truncate(note, room, { position }) : '';
    return `${title}${' '.repeat(Math.max(0, width - stringWidth(title)))} ${figures}  ${dim(fitted)}`.trimEnd();
  });
  if (chosen.size < nodes.length) lines.push(dim(`… ${nodes.length - chosen.size} more`));
  return [...lines, dim(tree.summary())].slice(-rows).map((line) => truncate(line, columns));
}
