import { Dialog } from '../components/dialog.tsx';
import { Empty, Loading } from '../components/states.tsx';
import { formatInteger } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';

/** Each line is an element, and more than this stall the page. */
const MAX_LINES = 10_000;

const TONES: Partial<Record<string, string>> = { '+': 'added', '-': 'removed', '@': 'hunk' };

function Patch({ patch, truncated }: { patch: string; truncated: boolean }) {
  if (!patch) return <Empty title="No changes" />;
  const lines = patch.replace(/\n$/, '').split('\n', MAX_LINES + 1);
  let inHunk = false;
  const toneOf = (line: string) => {
    inHunk = line.startsWith('@@') || (inHunk && !line.startsWith('diff '));
    if (inHunk) return TONES[line.charAt(0)];
    return line.startsWith('diff ') ? 'file' : 'muted';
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
        <p class="muted">These are the first {formatInteger(shown.length)} lines. The branch has the rest.</p>
      )}
    </>
  );
}

export function DiffDialog({ runId, branch, onClose }: { runId: string; branch: string; onClose(): void }) {
  const { data, error } = useResource<{ patch: string; truncated: boolean }>(`/runs/${runId}/diff`);
  return (
    <Dialog title={`Changes on ${branch}`} wide onClose={onClose}>
      {data ? <Patch {...data} /> : <Loading error={error} />}
    </Dialog>
  );
}
