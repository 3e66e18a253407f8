// A tree's progress, on stderr: redrawn in place on a terminal, and a line for each change anywhere else.
import { elapsed, formatUsage, shortId, titleOf } from './format.ts';
import type { ReplyDraft } from './reply-draft.ts';
import type { RunTree, TreeNode } from './run-tree.ts';
import { oneLine } from './text.ts';

/** For a terminal that does not tell its size. */
const USUAL_SIZE = { columns: 80, rows: 24 };

export interface Progress {
  changed(node: TreeNode): void;
  setupOutput(runId: string, text: string): void;
  /** Leaves the terminal to `work` meanwhile. */
  paused(work: () => Promise<void>): Promise<void>;
  finish(): void;
}

export const isLive = (): boolean => process.stderr.isTTY && process.env.TERM !== 'dumb';

export const showProgress = async (tree: RunTree, draft: ReplyDraft): Promise<Progress> =>
  isLive() ? live(tree, draft) : plain(tree);

function plain(tree: RunTree): Progress {
  return {
    changed({ run }) {
      const figures = run.endedAt && ` (${[elapsed(run), formatUsage(run.usage)].filter(Boolean).join(', ')})`;
      const reason = run.error ?? run.question ?? run.wait?.reason;
      console.error(
        `${shortId(run.runId)} ${run.status.padEnd(9)} ${titleOf(run)}${figures ?? ''}${reason ? `: ${oneLine(reason)}` : ''}`,
      );
    },
    setupOutput(runId, text) {
      for (const line of text.split('\n'))
        if (line.trim()) console.error(`${shortId(runId)} ${'set-up'.padEnd(9)} ${oneLine(line)}`);
    },
    paused: (work) => work(),
    finish: () => tree.root && console.error(tree.summary()),
  };
}

/** The reply is shown here too, and not on stdout: a call that is made again takes back what it had written. */
async function live(tree: RunTree, draft: ReplyDraft): Promise<Progress> {
  const [{ createLogUpdate }, { drawTree, FRAME_MS }, { drawReply }] = await Promise.all([
    import('log-update'),
    import('./draw-tree.ts'),
    import('./draw-reply.ts'),
  ]);
  // A terminal that has been closed must not stop the cancelling and cleaning up that follow.
  const stream = process.stderr.on('error', () => {});
  const frame = createLogUpdate(stream, { showCursor: true });
  let isPaused = false;
  const draw = () => {
    // The last row is the cursor's, and some terminals wrap a line that reaches the last column.
    const [columns, rows] = [(stream.columns || USUAL_SIZE.columns) - 1, (stream.rows || USUAL_SIZE.rows) - 1];
    if (!tree.root || isPaused) return;
    const lines = drawTree(tree, stream, columns, draft.text ? Math.ceil(rows / 2) : rows);
    frame([...lines, ...drawReply(draft.text, columns, rows - lines.length)].join('\n'));
  };
  const timer = setInterval(draw, FRAME_MS);
  return {
    changed() {},
    setupOutput() {},
    async paused(work) {
      isPaused = true;
      frame.clear();
      await work();
      isPaused = false;
    },
    finish() {
      clearInterval(timer);
      draft.clear();
      draw();
      frame.done();
    },
  };
}
