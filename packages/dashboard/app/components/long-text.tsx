import { useState } from 'preact/hooks';
import { formatInteger } from '../data/format.ts';

interface LongTextProps {
  text: string;
  maxChars: number;
  maxLines?: number;
}

/** The start of a text, and the rest on request. */
export function LongText({ text, maxChars, maxLines }: LongTextProps) {
  const [all, setAll] = useState(false);
  const start = text.slice(0, maxChars).split('\n', maxLines).join('\n');
  if (start.length >= text.trimEnd().length) return <>{text}</>;
  return (
    <>
      {all ? text : `${start}…`}
      <button type="button" class="more" aria-expanded={all} onClick={() => setAll(!all)}>
        {all ? 'Show less' : `Show all ${formatInteger(text.length)} characters`}
      </button>
    </>
  );
}
