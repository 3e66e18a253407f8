import type { RetryReceipt, RunView } from '@brood/shared';
import { useState } from 'preact/hooks';
import { RunRequests } from '../approvals/review.tsx';
import { Code, Output } from '../components/code.tsx';
import { FormDialog } from '../components/dialog.tsx';
import { Icon } from '../components/icon.tsx';
import { Markdown } from '../components/markdown.tsx';
import { Stat } from '../components/page.tsx';
import { ErrorMessage, Status } from '../components/states.tsx';
import { write } from '../data/api.ts';
import { dollars, formatCompact, formatInteger, fullTime, plural, runTitle } from '../data/format.ts';
import { useAction, useResource } from '../data/hooks.ts';
import type { TimedRun } from '../data/live-session.ts';
import { sessionLink } from '../data/route.ts';
import { can } from '../data/run-actions.ts';
import { mayControl, mayMessage } from '../data/self.ts';
import { Delivery, DeliveryAttempts } from './delivery.tsx';
import { DiffDialog } from './diff.tsx';
import type { RunTrees } from './run-trees.ts';
import { unknownUse } from './totals.tsx';

const NAMED_RUNS = 8;
const REFRESH_MS = 2000;

interface RunDetailsProps {
  run: TimedRun;
  runTrees: RunTrees;
  /** The session that is open. */
  sessionKey: string;
  onSelect(run: TimedRun): void;
}

function Awaited({ run, runTrees, onSelect }: RunDetailsProps) {
  const awaited = ['message', 'provider', 'approval'].includes(run.waitingFor ?? '') ? [] : runTrees.awaitedBy(run);
  return (
    <>
      {awaited.length > 0 && (
        <Stat name={run.waitingFor === 'calls' ? 'Still out' : 'Waiting on'}>
          <span class="chips">
            {awaited.slice(0, NAMED_RUNS).map((child) => (
              <button key={child.runId} type="button" onClick={() => onSelect(child)}>
                <Icon name={child.status} />
                <span class="name">{runTitle(child)}</span>
              </button>
            ))}
            {awaited.length > NAMED_RUNS && `and ${formatInteger(awaited.length - NAMED_RUNS)} more`}
          </span>
        </Stat>
      )}
      {run.wait?.reason && <Stat name="Waiting for">{run.wait.reason}</Stat>}
      {run.wait?.deadline && <Stat name="Waits until">{fullTime(run.wait.deadline)}</Stat>}
    </>
  );
}

const Attempt = ({ name, sessionKey, runId }: { name: string; sessionKey: string; runId: string }) => (
  <Stat name={name}>
    <a href={sessionLink(sessionKey, runId)}>
      <code>{runId}</code>
    </a>
  </Stat>
);

function Facts({ run: { usage, budget, ...run }, view, sessionKey }: RunDetailsProps & { view: RunView | undefined }) {
  const { worktree, treeUsage } = view ?? {};
  const caps = [
    budget?.tokens && `${formatCompact(treeUsage?.totalTokens ?? 0)} of ${formatCompact(budget.tokens)} tokens`,
    budget?.usd && `${dollars(treeUsage?.usd ?? 0)} of ${dollars(budget.usd)}`,
  ];
  const changed = worktree?.diffstat;
  return (
    <>
      <Stat name="Own usage">
        {formatInteger(usage.inputTokens)} in · {formatInteger(usage.outputTokens)} out · {dollars(usage.usd)}
      </Stat>
      {treeUsage && run.parentRunId && <Stat name="Budget">{caps.filter(Boolean).join(' · ')}</Stat>}
      {!!treeUsage?.unknownTokens && run.parentRunId && (
        <Stat name="Also charged">{unknownUse(treeUsage)}, for calls that were cut off</Stat>
      )}
      {worktree && (
        <Stat name="Worktree">
          <code>{worktree.branch}</code>
          {changed && ` · ${plural(changed.files, 'file')}, +${changed.insertions} −${changed.deletions}`}
          {worktree.note && <p class="muted">{worktree.note}</p>}
          <ErrorMessage error={worktree.error} />
        </Stat>
      )}
      <Stat name="Admitted">
        {fullTime(run.createdAt)} · agent {run.agentId} · for {run.principal}
      </Stat>
      {run.retryOf && <Attempt name="Retry of" sessionKey={sessionKey} runId={run.retryOf} />}
      <Stat name="Run id">
        <code>{run.runId}</code>
      </Stat>
    </>
  );
}

function Results({ view: { result, partialResult, structured, schemaError, check } }: { view: RunView }) {
  const text = result ?? partialResult;
  return (
    <>
      {text && (
        <Stat name={result ? 'Result' : 'Partial result'}>
          <Markdown text={text} />
        </Stat>
      )}
      {check && (
        <Stat name={`Check ${check.status}`}>
          <Code text={[`$ ${check.command}`, check.output].filter(Boolean).join('\n')} />
        </Stat>
      )}
      {(structured !== undefined || schemaError) && (
        <Stat name="Structured">
          {schemaError ? <ErrorMessage error={schemaError} /> : <Output text={JSON.stringify(structured)} />}
        </Stat>
      )}
    </>
  );
}

export function RunDetails(props: RunDetailsProps) {
  const { run, runTrees, sessionKey } = props;
  const { runId, status, deliveryStatus, endedAt } = run;
  const [dialog, setDialog] = useState<'cancel' | 'diff'>();
  const retry = useAction();
  // A worktree's report follows the end of its run.
  const everyMs = !endedAt || deliveryStatus === 'pending' ? REFRESH_MS : undefined;
  const { data: view } = useResource<RunView>(`/runs/${runId}`, { version: `${status} ${deliveryStatus}`, everyMs });
  const rows = runTrees.rows({ id: runId, roots: [run] });
  const unfinished = rows.filter((row) => !row.run.endedAt).length;
  // The event of a run that has ended has its worktree's report.
  const hasWorktree = view?.worktree || rows.some((row) => 'worktree' in row.run);
  const below = unfinished - (endedAt ? 0 : 1);
  const retriedBy = view?.retriedBy ?? run.retriedBy;
  const retryRun = async () => {
    const receipt = await write<RetryReceipt>('POST', `/runs/${runId}/retry`);
    location.replace(sessionLink(sessionKey, receipt.runId));
  };
  const close = () => setDialog(undefined);

  return (
    <section class="run-details" aria-label="Selected run">
      <div class="run-heading">
        <h3 class="name">{runTitle(run)}</h3>
        {run.sessionKey !== sessionKey && (
          <a class="button" href={sessionLink(run.sessionKey)}>
            {run.waitingFor === 'message' && mayMessage(run) ? 'Open to resume' : 'Transcript'}
          </a>
        )}
        {hasWorktree && (
          <button type="button" onClick={() => setDialog('diff')}>
            Diff
          </button>
        )}
        {can('retry', { ...run, retriedBy }) && (
          <button type="button" aria-busy={retry.busy} onClick={() => retry.run(retryRun)}>
            Retry
          </button>
        )}
        {can('delivery/retry', run) && (
          <button
            type="button"
            aria-busy={retry.busy}
            onClick={() => retry.run(() => write('POST', `/runs/${runId}/delivery/retry`))}
          >
            Retry delivery
          </button>
        )}
        {unfinished > 0 && mayControl(run) && (
          <button type="button" onClick={() => setDialog('cancel')}>
            Cancel…
          </button>
        )}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <div class="scroll" tabIndex={0}>
        <ErrorMessage error={retry.error} />
        <dl class="properties">
          <Stat name="Status">
            <Status run={run} /> {run.error}
          </Stat>
          <RunRequests run={view ?? run} />
          {run.question && <Stat name="Asks">{run.question}</Stat>}
          {retriedBy && <Attempt name="Retried as" sessionKey={sessionKey} runId={retriedBy} />}
          {status === 'waiting' && <Awaited {...props} />}
          {endedAt && deliveryStatus !== 'not_required' && (
            <Stat name="Delivery">
              <Delivery run={run} /> <DeliveryAttempts run={run} />
            </Stat>
          )}
          {run.task && run.task !== runTitle(run) && <Stat name="Task">{run.task}</Stat>}
          {view && <Results view={view} />}
          <Facts {...props} view={view} />
        </dl>
      </div>
      {dialog === 'diff' && <DiffDialog run={run} onClose={close} />}
      {dialog === 'cancel' && (
        <FormDialog
          title="Cancel this run?"
          verb="Cancel run"
          danger
          onSubmit={() => write('POST', `/runs/${runId}/cancel`)}
          onClose={close}
        >
          <p>
            <b>{runTitle(run)}</b> stops{below > 0 && `, with the ${plural(below, 'unfinished run')} below it`}. What
            has been done so far stays readable.
          </p>
        </FormDialog>
      )}
    </section>
  );
}
