import type { ApprovalView, EntryView, RunSummary } from '@brood/shared';
import type { ComponentChildren } from 'preact';
import { useEffect, useMemo } from 'preact/hooks';
import { RequestRow } from '../approvals/review.tsx';
import { Markdown } from '../components/markdown.tsx';
import { useShownSession } from './context.ts';
import { Fold } from './fold.tsx';
import { MediaList } from './media.tsx';
import { StopMark, UnmarkedOutcome, wasWithdrawn } from './outcomes.tsx';
import { Report, ReportsSummary, reportsIn } from './reports.tsx';
import { SentMessage } from './sent-message.tsx';
import { type Exchange, ToolCalls } from './tool-calls.tsx';

type EntryOf<Role> = Extract<EntryView, { role: Role }>;

/** One block of the conversation. Its key is the same whenever the history is read. */
interface Item {
  key: string;
  at: number;
  view: ComponentChildren;
  /** It goes when earlier messages are loaded, so it cannot hold the reader's place. */
  isOrphan?: true;
}

const Reply = ({ id, entry, exchanges }: { id: string; entry?: EntryOf<'assistant'>; exchanges: Exchange[] }) => (
  <article class="reply">
    {entry?.text && <Markdown text={entry.text} />}
    {entry?.cutShort && <p class="byline">Cut short</p>}
    <ToolCalls id={id} exchanges={exchanges} />
  </article>
);

function UserMessage({ id, entry }: { id: string; entry: EntryOf<'user'> }) {
  const { kind, text, from, media, at } = entry;
  const reports = useMemo(() => ((kind === 'results' || kind === 'notice') && !from ? reportsIn(text) : []), [text]);
  if (kind === 'stop') return <StopMark {...entry} />;
  // A notice that has a sender was left for the next turn, as is a steer whose run was cancelled.
  if (kind === 'message' || kind === 'task' || (kind === 'notice' && from))
    return <SentMessage heading={from ?? (kind === 'task' ? 'Task' : 'Message')} at={at} text={text} media={media} />;
  const title = kind === 'summary' ? 'Summary of earlier messages' : 'Note';
  const summary = reports.length > 0 ? <ReportsSummary reports={reports} areResults={kind === 'results'} /> : title;
  const content = () =>
    reports.length > 0 ? reports.map((report) => <Report report={report} />) : <Markdown text={text} />;
  return (
    <>
      <div class="folds">
        <Fold id={id} summary={summary} content={content} />
      </div>
      {kind === 'notice' && <MediaList media={media} />}
    </>
  );
}

function itemsOf(entries: EntryView[]): Item[] {
  const items: Item[] = [];
  const counts = new Map<string, number>();
  let exchanges: Exchange[] | undefined;
  for (const entry of entries) {
    const { runId, at, role } = entry;
    const name = `${runId} ${at} ${role}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    const key = `${name} ${counts.get(name)}`;
    if (role === 'user') items.push({ key, at, view: <UserMessage id={key} entry={entry} /> });
    else if (role === 'assistant') {
      exchanges = entry.toolCalls.map((call) => ({ ...call, runId }));
      items.push({ key, at, view: <Reply id={key} entry={entry} exchanges={exchanges} /> });
    } else if (exchanges) {
      for (const result of entry.results) Object.assign(exchanges[result.call] ?? {}, { result });
    } else {
      // A page can begin with results whose calls are on the page before.
      const orphans = entry.results.map((result) => ({ runId, name: result.name, arguments: '', result }));
      items.push({ key, at, view: <Reply id={key} exchanges={orphans} />, isOrphan: true });
    }
  }
  return items;
}

function itemOfRun(run: RunSummary): Item {
  const view = (
    <div class="reply">
      {!run.startedAt && run.task && !run.retryOf && (
        <SentMessage heading="Never read" at={run.createdAt} text={run.task} unread />
      )}
      <UnmarkedOutcome run={run} />
    </div>
  );
  return { key: run.runId, at: run.endedAt ?? 0, view };
}

const itemOfRequest = (approval: ApprovalView): Item => ({
  key: approval.id,
  at: approval.createdAt,
  view: <RequestRow approval={approval} />,
});

/** The entries, and between them the requests that have ended and the runs that stopped without leaving a mark. */
export function Messages({ entries }: { entries: EntryView[] }) {
  const { ownRuns, transcript, approvals } = useShownSession();
  useEffect(() => {
    for (const { runId, approvalCount } of ownRuns)
      if (approvalCount && entries.some((entry) => entry.runId === runId)) void approvals.loadEnded(runId);
  });
  const ended = approvals.ended.value;
  const hasMark = (runId: string) =>
    entries.some((one) => one.runId === runId && one.role === 'user' && one.kind === 'stop');
  const isInRange = ({ startedAt, endedAt = 0 }: RunSummary) =>
    endedAt >= (entries[0]?.at ?? Infinity) || (!startedAt && transcript.nextBefore.value === undefined);
  const unmarked = ownRuns.filter((run) => run.error && !wasWithdrawn(run) && isInRange(run) && !hasMark(run.runId));
  // Runs change many times a second, and most changes are of no account here.
  return useMemo(() => {
    const items = itemsOf(entries);
    const requests = [...ended.values()].filter(({ createdAt }) => createdAt >= (entries[0]?.at ?? Infinity));
    for (const item of [...requests.map(itemOfRequest), ...unmarked.map(itemOfRun)])
      items.splice(items.findLastIndex(({ at }) => at <= item.at) + 1, 0, item);
    return items.map(({ key, view, isOrphan }) => (
      <div key={key} data-key={isOrphan ? undefined : key}>
        {view}
      </div>
    ));
  }, [entries, ended, unmarked.map(({ runId }) => runId).join()]);
}
