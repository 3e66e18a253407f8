import type { EntryView } from '@brood/shared';
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Icon } from '../components/icon.tsx';
import { Markdown } from '../components/markdown.tsx';
import { clockTime, formatInteger, fullTime, plural } from '../data/format.ts';
import { MediaList } from './media.tsx';

type EntryOf<Role> = Extract<EntryView, { role: Role }>;
type Call = EntryOf<'assistant'>['toolCalls'][number];
type Result = EntryOf<'tool'>['results'][number];

/** Laying out a text of millions of characters stalls the page. */
const SHOWN_CHARS = 20_000;
const PREVIEW_CHARS = 160;
/** More calls than this in one reply are folded together. */
const LISTED_CALLS = 8;
/** The arguments that say most about a call, in order. */
const SUMMARY_ARGUMENTS = ['label', 'taskName', 'task', 'command', 'path', 'message', 'action'];
/** The fields of a child's report that hold its text, in order. */
const TEXT_FIELDS = ['error', 'result', 'partialAnswer', 'acknowledgment', 'progress', 'note'];

function parsed(text: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text);
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

function pretty(text: string): string {
  const value = parsed(text);
  return value ? JSON.stringify(value, null, 2) : text;
}

function Truncated({ text }: { text: string }) {
  const [all, setAll] = useState(false);
  if (all || text.length <= SHOWN_CHARS) return <>{text}</>;
  return (
    <>
      {text.slice(0, SHOWN_CHARS)}…{' '}
      <button type="button" onClick={() => setAll(true)}>
        Show all {formatInteger(text.length)} characters
      </button>
    </>
  );
}

/** Its content is made only once it is open. */
function Collapsible({ summary, content }: { summary: ComponentChildren; content(): ComponentChildren }) {
  const [open, setOpen] = useState(false);
  return (
    <details class="fold" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <Icon name="chevron" />
        {summary}
      </summary>
      {open && <div class="fold-content">{content()}</div>}
    </details>
  );
}

const Code = ({ text }: { text: string }) => (
  <pre>
    <Truncated text={pretty(text)} />
  </pre>
);

function ToolCall({ call, result }: { call: Omit<Call, 'id'>; result: Result | undefined }) {
  const args = parsed(call.arguments);
  const preview = SUMMARY_ARGUMENTS.map((name) => args?.[name]).find((value) => typeof value === 'string');
  const summary = (
    <>
      <code>{call.name}</code>
      <span class="name">{preview?.slice(0, PREVIEW_CHARS)}</span>
      {result?.media && <span class="muted">{plural(result.media.length, 'file')}</span>}
      {result && <Icon name={result.isError ? 'failed' : 'check'} label={result.isError ? 'failed' : 'answered'} />}
    </>
  );
  const content = () => (
    <>
      {call.arguments && <Code text={call.arguments} />}
      {result ? <Code text={result.text} /> : <p class="muted">No result yet.</p>}
      <MediaList media={result?.media} />
    </>
  );
  return <Collapsible summary={summary} content={content} />;
}

function Reply({ entry, results }: { entry: EntryOf<'assistant'>; results: Result[] }) {
  const { text, toolCalls, cutShort } = entry;
  const byCall = new Map(results.map((result) => [result.call, result]));
  const calls = () => toolCalls.map((call, index) => <ToolCall call={call} result={byCall.get(index)} />);
  return (
    <article class="reply">
      {text && <Markdown text={text} />}
      {cutShort && <p class="byline">Cut short</p>}
      {toolCalls.length > 0 && (
        <div class="folds">
          {toolCalls.length > LISTED_CALLS ? (
            <Collapsible summary={plural(toolCalls.length, 'tool call')} content={calls} />
          ) : (
            calls()
          )}
        </div>
      )}
    </article>
  );
}

/** Results, and notices of a pause or of progress, are JSON, one to a line, among text for the model. */
function Reports({ text }: { text: string }) {
  return text.split('\n').map((line) => {
    const report = parsed(line);
    if (!report) return null;
    const { label, taskName, runId, status = 'running', structured } = report;
    const words = TEXT_FIELDS.map((name) => report[name]).filter((part) => typeof part === 'string');
    return (
      <div class="report">
        <p class="byline">
          <b>{String(label ?? taskName ?? runId)}</b> {String(status)}
        </p>
        <Markdown text={words.join('\n\n')} />
        {structured !== undefined && <Code text={JSON.stringify(structured)} />}
      </div>
    );
  });
}

function UserMessage({ entry: { kind, text, from, media, at } }: { entry: EntryOf<'user'> }) {
  if (kind === 'stop') return <p class="run-note">{text}</p>;
  if (kind === 'message' || kind === 'task') {
    return (
      <article class="said">
        <p class="byline">
          <b>{from ?? (kind === 'task' ? 'Task' : 'Message')}</b> <time title={fullTime(at)}>{clockTime(at)}</time>
        </p>
        <p class="plain">
          <Truncated text={text} />
        </p>
        <MediaList media={media} />
      </article>
    );
  }
  const reports = kind !== 'summary' && !from ? (text.match(/^\{"runId"/gm)?.length ?? 0) : 0;
  const news =
    parsed(text.split('\n').at(-1) ?? '')?.status === 'paused' ? 'A sub-agent paused' : "A sub-agent's progress";
  const notice = reports > 0 ? news : `Note${from ? ` from ${from}` : ''}`;
  const summary = { results: `Received ${plural(reports, 'result')}`, summary: 'Summary of earlier messages' }[kind];
  return (
    <div class="folds">
      <Collapsible
        summary={summary ?? notice}
        content={() => (reports > 0 ? <Reports text={text} /> : <Markdown text={text} />)}
      />
    </div>
  );
}

const keys = new WeakMap<EntryView, number>();
let lastKey = 0;

/** An entry keeps its key, and so its expanded sections, when earlier ones are put before it. */
function keyOf(entry: EntryView): number {
  if (!keys.has(entry)) keys.set(entry, ++lastKey);
  return keys.get(entry) ?? 0;
}

export function Messages({ entries }: { entries: EntryView[] }) {
  // A page can begin with results whose calls are on the page before.
  const orphans: Result[] = [];
  const resultsAfter = new Map<EntryView, Result[]>();
  let results = orphans;
  for (const entry of entries) {
    if (entry.role === 'tool') results.push(...entry.results);
    if (entry.role !== 'assistant') continue;
    results = [];
    resultsAfter.set(entry, results);
  }
  return (
    <>
      {orphans.length > 0 && (
        <div class="folds">
          {orphans.map((result) => (
            <ToolCall call={{ name: result.name, arguments: '' }} result={result} />
          ))}
        </div>
      )}
      {entries.map((entry) => {
        if (entry.role === 'user') return <UserMessage key={keyOf(entry)} entry={entry} />;
        return (
          entry.role === 'assistant' && (
            <Reply key={keyOf(entry)} entry={entry} results={resultsAfter.get(entry) ?? []} />
          )
        );
      })}
    </>
  );
}
