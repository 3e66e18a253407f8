// Shows what a model has asked for as it is. Nothing is drawn as Markdown, dropped or reordered.
import { exactly, INVISIBLE } from '@brood/shared/invisible';
import { useMemo, useState } from 'preact/hooks';
import { formatInteger, plural } from '../data/format.ts';

/** Laying out much more than this stalls the page, so the rest waits for a click. */
const SHOWN_CHARS = 50_000;
/** A value beyond either says how long it is, since its end may be out of view. */
const SHORT = { lines: 3, chars: 240 };
/** Right-to-left letters in these would move the punctuation around them, and with it what they seem to do. */
const READ_BY_PROGRAMS = ['command', 'path', 'url'];
const INVISIBLE_RUNS = new RegExp(`((?:${INVISIBLE.source}){1,100})`, 'u');

/** Invisible characters are marked, which tells them from a text that has such an escape in it. */
export function Exact({ text }: { text: string }) {
  const parts = useMemo(
    () =>
      text
        .split(INVISIBLE_RUNS)
        .map((part, index) => (index % 2 === 0 ? part : <mark title="Invisible characters">{exactly(part)}</mark>)),
    [text],
  );
  return <>{parts}</>;
}

function Argument({ name, value }: { name: string; value: unknown }) {
  const [all, setAll] = useState(false);
  const isText = typeof value === 'string';
  const text = isText ? value : JSON.stringify(value, null, 2);
  const lines = text.split('\n').length;
  const isLong = lines > SHORT.lines || text.length > SHORT.chars;
  const type = isText ? (text ? 'text' : 'empty text') : typeof value === 'number' ? 'number' : 'JSON';
  return (
    <div>
      <dt>
        <bdi>
          <Exact text={name} />
        </bdi>
        <span>{isLong ? `${type} · ${plural(lines, 'line')} · ${plural(text.length, 'character')}` : type}</span>
      </dt>
      <dd>
        <pre class={READ_BY_PROGRAMS.includes(name) ? 'in-order' : ''}>
          <Exact text={all ? text : text.slice(0, SHOWN_CHARS)} />
        </pre>
        {!all && text.length > SHOWN_CHARS && (
          <button type="button" onClick={() => setAll(true)}>
            Show the other {formatInteger(text.length - SHOWN_CHARS)} characters
          </button>
        )}
      </dd>
    </div>
  );
}

export function Arguments({ args }: { args: unknown }) {
  const isObject = typeof args === 'object' && args !== null && !Array.isArray(args);
  const fields = Object.entries(isObject ? args : { arguments: args ?? null });
  if (fields.length === 0) return <p class="muted">It has no arguments.</p>;
  return (
    <dl class="arguments">
      {fields.map(([name, value]) => (
        <Argument key={name} name={name} value={value} />
      ))}
    </dl>
  );
}
