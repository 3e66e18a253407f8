// A tree's progress, on stderr: redrawn in place on a terminal, and a line for each change anywhere else.
import { elapsed, formatUsage, shortId, titleOf } from './format.ts';
import type { RunTree, TreeNode } from './run-tree.ts';
import { oneLine } from './text.ts';

/** For a terminal that does not tell its size. */
const USUAL_SIZE = { columns: 80, rows: 24 };

interface Progress {
  changed(node: TreeNode): void;
  setupOutput(runId: string, text: string): void;
  finish(): void;
}

export const isLive = (): boolean => process.stderr.isTTY && process.env.TERM !== 'dumb';

export const showProgress = async (tree: RunTree): Promise<Progress> => (isLive() ? live(tree) : plain(tree));

function plain(tree: RunTree): Progress {
  return {
    changed({ run }) {
      const figures = run.endedAt && ` (${[elapsed(run), formatUsage(run.usage)].filter(Boolean).join(', ')})`;
      const reason = run.error ?? run.wait?.reason;
      console.error(
        `${shortId(run.runId)} ${run.status.padEnd(9)} ${titleOf(run)}${figures ?? ''}${reason ? `: ${oneLine(reason)}` : ''}`,
      );
    },
    setupOutput(runId, text) {
      for (const line of text.split('\n'))
        if (line.trim()) console.error(`${shortId(runId)} ${'set-up'.padEnd(9)} ${oneLine(line)}`);
    },
    finish: () => tree.root && console.error(tree.summary()),
  };
}

async function live(tree: RunTree): Promise<Progress> {
  const [{ createLogUpdate }, { drawTree, FRAME_MS }] = await Promise.all([
    import('log-update'),
    import('./draw-tree.ts'),
  ]);
  // A terminal that has been closed must not stop the cancelling and cleaning up that follow.
  const stream = process.stderr.on('error', () => {});
  const frame = createLogUpdate(stream, { showCursor: true });
  const draw = () => {
    // The last row is the cursor's, and some terminals wrap a line that reaches the last column.
    const [columns, rows] = [(stream.columns || USUAL_SIZE.columns) - 1, (stream.rows || USUAL_SIZE.rows) - 1];
    if (tree.root) frame(drawTree(tree, stream, columns, rows).join('\n'));
  };
  const timer = setInterval(draw, FRAME_MS);
  return {
    changed() {},
    setupOutput() {},
    finish() {
      clearInterval(timer);
      draw();
      frame.done();
    },
  };
}
