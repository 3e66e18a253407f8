import type { WorktreeDiff, WorktreeView } from '@brood/shared';
import { useState } from 'preact/hooks';
import { Code } from '../components/code.tsx';
import { Dialog } from '../components/dialog.tsx';
import { Stat } from '../components/page.tsx';
import { Empty, ErrorMessage, Loading } from '../components/states.tsx';
import { formatInteger } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import type { TimedRun } from '../data/live-session.ts';

/** Each line is an element, and more than this stall the page. */
const MAX_LINES = 10_000;
const NAMED_WORKTREES = 5;

const TONES: Partial<Record<string, string>> = { '+': 'added', '-': 'removed', '@': 'hunk' };

function Patch({ patch, truncated }: WorktreeDiff) {
  if (!patch) return <Empty title="No changes" />;
  const lines = patch.replace(/\n$/, '').split('\n', MAX_LINES + 1);
  let inHunk = false;
  const toneOf = (line: string) => {
    const isHeading = line.startsWith('diff ') || line.startsWith('# ');
    inHunk = line.startsWith('@@') || (inHunk && !isHeading);
    if (inHunk) return TONES[line.charAt(0)];
    return isHeading ? 'file' : 'muted';
  };
  const shown = lines.slice(0, MAX_LINES);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <pre class="diff" tabIndex={0}>
        {shown.map((line) => (
          <span class={toneOf(line)}>{`${line}\n`}</span>
        ))}
      </pre>
      {(truncated || lines.length > MAX_LINES) && (
        <p class="muted">These are the first {formatInteger(shown.length)} lines. The worktree has the rest.</p>
      )}
    </>
  );
}

function Place({ branch, path, status, profileId, head, base }: WorktreeView) {
  if (!branch) return <p>Its worktree is being made.</p>;
  const checkout =
    status === 'removed' ? (
      '. Its checkout has been removed.'
    ) : (
      <>
        , checked out in <code>{path}</code>
      </>
    );
  if (head === undefined)
    return (
      <p>
        {profileId ? (
          `On a machine of the profile ${profileId}`
        ) : (
          <>
            In <code>{path}</code>
          </>
        )}
        . What is not committed yet reaches the branch <code>{branch}</code> when the run ends.
      </p>
    );
  if (head === base)
    return (
      <p>
        Nothing was changed, so there is no branch <code>{branch}</code>.
      </p>
    );
  return (
    <p>
      On the branch <code>{branch}</code>
      {checkout}
    </p>
  );
}

/** Brood merges only at a command in the person's own checkout, with their identity and git settings. */
function Merge({ run, worktrees }: { run: TimedRun; worktrees: WorktreeView[] }) {
  const ready = worktrees.filter(({ head, base }) => head !== undefined && head !== base);
  const [first] = ready;
  if (!first) return null;
  // The work of a run that did not finish is merged only by its branch's name.
  const byRun = worktrees.length > 1 || first.lastRunStatus === 'done';
  const command = `brood worktree merge ${byRun ? run.runId : first.branch}`;
  return (
    <Stat name="To merge">
      <Code text={command} title="In your checkout" />
      <p class="muted">
        For a repository that Brood cloned, use <code>brood worktree push</code>.
      </p>
    </Stat>
  );
}

export function DiffDialog({ run, onClose }: { run: TimedRun; onClose(): void }) {
  const [refreshes, setRefreshes] = useState(0);
  const version = `${run.status} ${refreshes}`;
  const { data: diff, error } = useResource<WorktreeDiff>(`/runs/${run.runId}/diff`, { version });
  const { worktrees = [] } =
    useResource<{ worktrees: WorktreeView[] }>(`/runs/${run.runId}/worktrees`, { version }).data ?? {};
  const isAtWork = worktrees.some(({ head }) => head === undefined);
  return (
    <Dialog title={isAtWork ? 'Changes so far' : 'Changes'} wide onClose={onClose}>
      <div class="stack">
        {worktrees.length > 0 && (
          <dl class="properties">
            <Stat name="Where">
              {worktrees.slice(0, NAMED_WORKTREES).map((worktree) => (
                <Place key={worktree.sessionKey} {...worktree} />
              ))}
              {worktrees.length > NAMED_WORKTREES && `and ${formatInteger(worktrees.length - NAMED_WORKTREES)} more`}
            </Stat>
            <Merge run={run} worktrees={worktrees} />
          </dl>
        )}
        <ErrorMessage error={diff?.outdated && `This is as of its last turn. ${diff.outdated}`} />
        {diff ? <Patch {...diff} /> : <Loading error={error} />}
        {isAtWork && (
          <button type="button" class="end" onClick={() => setRefreshes(refreshes + 1)}>
            Refresh
          </button>
        )}
      </div>
    </Dialog>
  );
}
