import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Icon } from '../components/icon.tsx';
import { useShownSession } from './context.ts';
import { readingPositionOf } from './reading-position.ts';

interface FoldProps {
  /** Unique in the session, so that it is still open when the reader comes back. */
  id: string;
  summary: ComponentChildren;
  /** Follows the summary, and is no part of its button. */
  link?: ComponentChildren;
  /** Called only once it is open. */
  content(): ComponentChildren;
}

export function Fold({ id, summary, link, content }: FoldProps) {
  const { openFolds } = readingPositionOf(useShownSession().key);
  const [open, setOpen] = useState(openFolds.has(id));
  function toggle(): void {
    if (!openFolds.delete(id)) openFolds.add(id);
    setOpen(openFolds.has(id));
  }
  return (
    <div class="fold">
      <div class="fold-row">
        <button type="button" aria-expanded={open} onClick={toggle}>
          <Icon name="chevron" />
          {summary}
        </button>
        {link}
      </div>
      {open && <div class="fold-content">{content()}</div>}
    </div>
  );
}
