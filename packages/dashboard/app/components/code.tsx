import { signal } from '@preact/signals';
import { applyEdits, format } from 'jsonc-parser';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { plural } from '../data/format.ts';
import { parseObject } from '../data/json.ts';
import { LongText } from './long-text.tsx';

/** Highlighting and indenting take more than linear time on some texts. */
const MAX_DECORATED_CHARS = 20_000;
/** Laying out a text of millions of characters stalls the page. */
const SHOWN_CHARS = 200_000;
/** About as many as the block shows without scrolling. */
const VISIBLE_LINES = 20;
const CONFIRMATION_MS = 2000;

const highlighter = signal<typeof import('./highlight.tsx')>();

function Highlighted({ text, language }: { text: string; language: string }) {
  const loaded = highlighter.value;
  useEffect(() => {
    // If it cannot be loaded, the code stays plain.
    import('./highlight.tsx').then((module) => (highlighter.value = module)).catch(() => {});
  }, []);
  return <>{useMemo(() => loaded?.highlight(text, language) ?? text, [loaded, text, language])}</>;
}

function CopyButton({ text, onRefused }: { text: string; onRefused(): void }) {
  const [outcome, setOutcome] = useState<string>();
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome('Copied');
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      onRefused();
      setOutcome('Selected: copy it by hand');
    }
    setTimeout(() => setOutcome(undefined), CONFIRMATION_MS);
  }
  return (
    <button type="button" class="quiet" onClick={copy}>
      {outcome ?? 'Copy'}
    </button>
  );
}

interface CodeProps {
  text: string;
  language?: string;
  /** Default: the language. */
  title?: string;
  /** What Copy gives, if that is not what is shown. */
  original?: string;
}

/** A block of code or output. A long one scrolls by itself. */
export function Code({ text, language, title = language, original = text }: CodeProps) {
  const block = useRef<HTMLPreElement>(null);
  const lines = useMemo(() => text.trimEnd().split('\n').length, [text]);
  return (
    <div class="code">
      <div class="code-heading">
        <span class="name">{[title, lines > VISIBLE_LINES && plural(lines, 'line')].filter(Boolean).join(' · ')}</span>
        <CopyButton
          text={original}
          onRefused={() => block.current && getSelection()?.selectAllChildren(block.current)}
        />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <pre ref={block} tabIndex={0}>
        {language && text.length <= MAX_DECORATED_CHARS ? (
          <Highlighted text={text} language={language} />
        ) : (
          <LongText text={text} maxChars={SHOWN_CHARS} />
        )}
      </pre>
    </div>
  );
}

/** Text that may be JSON. JSON on one line is indented by adding white space, since parsing it would change its numbers. */
export function Output({ text, title }: { text: string; title?: string }) {
  const json = useMemo(() => {
    if (text.length > MAX_DECORATED_CHARS || !parseObject(text)) return undefined;
    return text.trim().includes('\n')
      ? text
      : applyEdits(text, format(text, undefined, { insertSpaces: true, tabSize: 2 }));
  }, [text]);
  return <Code text={json ?? text} language={json && 'json'} title={title} original={text} />;
}
