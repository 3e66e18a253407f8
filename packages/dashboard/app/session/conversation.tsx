import type { EntryView } from '@brood/shared';
import { Markdown } from '../components/markdown.tsx';
import { Empty, ErrorMessage, Loading, Status } from '../components/states.tsx';
import { useAction } from '../data/hooks.ts';
import type { LiveSession } from '../data/live-session.ts';
import { ShownSession } from './context.ts';
import { Messages } from './messages.tsx';
import { PendingCard } from './pending-card.tsx';
import { useReadingPosition } from './reading-position.ts';

/** What comes after the last message: the reply being written, the runs under way, and what has not been read. */
function Tail({ live }: { live: LiveSession }) {
  const reply = live.transcript.reply.value;
  const pending = live.transcript.pending.value;
  // A follow-up that only waits its turn is told of by its card.
  const underWay = live.ownRuns
    .filter(({ endedAt }) => !endedAt)
    .filter(({ startedAt, status }, index) => startedAt || status !== 'queued' || index === 0);
  return (
    <>
      {reply && (
        <article class="reply" aria-busy>
          <Markdown text={(reply.from > 0 ? '… ' : '') + reply.text} />
        </article>
      )}
      {underWay.map((run) => (
        <p key={run.runId} class="run-note">
          <Status run={run} /> <span>{run.wait?.reason ?? run.question}</span>
        </p>
      ))}
      {pending.map((message) => (
        <PendingCard key={message.messageId} message={message} />
      ))}
    </>
  );
}

function History({ live, entries }: { live: LiveSession; entries: EntryView[] }) {
  const { transcript } = live;
  const earlier = useAction();
  return (
    <>
      {transcript.nextBefore.value !== undefined && (
        <button type="button" aria-busy={earlier.busy} onClick={() => earlier.run(() => transcript.loadEarlier())}>
          Show earlier messages
        </button>
      )}
      <ErrorMessage error={earlier.error ?? transcript.error.value} />
      {entries.length === 0 && live.ownRuns.length === 0 && <Empty title="No messages yet" />}
      <Messages entries={entries} />
    </>
  );
}

export function Conversation({ live }: { live: LiveSession }) {
  const { entries, error } = live.transcript;
  const view = useReadingPosition(live.key, entries.value !== undefined);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div ref={view} class="scroll" role="log" aria-label="Messages" tabIndex={0}>
      <div class="messages">
        <ShownSession.Provider value={live}>
          {entries.value ? <History live={live} entries={entries.value} /> : <Loading error={error.value} />}
          <Tail live={live} />
        </ShownSession.Provider>
      </div>
    </div>
  );
}
