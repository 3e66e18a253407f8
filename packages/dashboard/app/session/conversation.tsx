import type { EntryView } from '@brood/shared';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Markdown } from '../components/markdown.tsx';
import { Empty, ErrorMessage, Loading, Status } from '../components/states.tsx';
import { useAction } from '../data/hooks.ts';
import type { LiveSession } from '../data/live-session.ts';
import { MediaSession } from './media.tsx';
import { Messages } from './messages.tsx';

/** Within this distance of the end, the view scrolls with new content. */
const AUTO_SCROLL_PX = 48;

/** What comes after the last message: the reply being written, what is unread, and the runs' statuses. */
function Tail({ live }: { live: LiveSession }) {
  const runs = live.runs.value;
  const own = live.ownRuns;
  const draft = live.transcript.draft.value;
  const last = live.transcript.entries.value?.at(-1);
  const marked = last?.role === 'user' && last.kind === 'stop' ? last.runId : undefined;
  const noted = own.filter((run) => !run.endedAt || (run === own.at(-1) && run.status !== 'done'));
  return (
    <>
      {draft && (
        <article class="reply" aria-busy>
          <Markdown text={(draft.from > 0 ? '… ' : '') + draft.text} />
        </article>
      )}
      {noted.map((run) => (
        <p key={run.runId} class="run-note">
          <Status run={run} /> {run.wait?.reason ?? (run.runId !== marked && run.error)}
        </p>
      ))}
      {live.transcript.unread.value.map(({ runId, text }) => (
        <article class="said unread">
          <p class="byline">{runs?.get(runId)?.endedAt ? 'Its run ended before reading this' : 'Not read yet'}</p>
          <p class="plain">{text}</p>
        </article>
      ))}
    </>
  );
}

/** Keeps the end in view as the content grows, unless the reader has scrolled away. */
function useAutoScroll() {
  const viewport = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const element = viewport.current;
    if (!element?.firstElementChild) return;
    let slack = 0;
    const observer = new ResizeObserver(() => {
      if (slack - element.scrollTop < AUTO_SCROLL_PX) element.scrollTop = element.scrollHeight;
      slack = element.scrollHeight - element.clientHeight;
    });
    observer.observe(element);
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, []);
  return viewport;
}

function History({ live: { transcript }, entries }: { live: LiveSession; entries: EntryView[] }) {
  const earlier = useAction();
  return (
    <>
      {transcript.nextBefore.value !== undefined && (
        <button type="button" aria-busy={earlier.busy} onClick={() => earlier.run(() => transcript.loadEarlier())}>
          Show earlier messages
        </button>
      )}
      <ErrorMessage error={earlier.error ?? transcript.error.value} />
      {entries.length === 0 && <Empty title="No messages yet" />}
      <Messages entries={entries} />
    </>
  );
}

export function Conversation({ live }: { live: LiveSession }) {
  const { entries, error } = live.transcript;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div ref={useAutoScroll()} class="scroll" role="log" aria-label="Messages" tabIndex={0}>
      <div class="messages">
        {entries.value ? (
          <MediaSession.Provider value={live.key}>
            <History live={live} entries={entries.value} />
          </MediaSession.Provider>
        ) : (
          <Loading error={error.value} />
        )}
        <Tail live={live} />
      </div>
    </div>
  );
}
