import { useLayoutEffect, useRef } from 'preact/hooks';

/** Within this distance of the end, the view scrolls with new content. */
const END_PX = 48;

/** Where the reader is in a conversation. It outlasts a visit to another page. */
export interface ReadingPosition {
  followsEnd: boolean;
  /** The message that stays in place otherwise, by its `data-key`, and how far below the view's top it begins. */
  anchor?: { key: string; offset: number };
  openFolds: Set<string>;
}

const positions = new Map<string, ReadingPosition>();

export function readingPositionOf(sessionKey: string): ReadingPosition {
  const position = positions.get(sessionKey) ?? { followsEnd: true, openFolds: new Set() };
  positions.set(sessionKey, position);
  return position;
}

/** Keeps a view at the reader's position, whatever grows or is put before it. Returns the function that stops that. */
function holdPosition(view: HTMLElement, position: ReadingPosition): () => void {
  const messages = () => [...view.querySelectorAll<HTMLElement>('[data-key]')];
  const offsetOf = (message: Element) => message.getBoundingClientRect().top - view.getBoundingClientRect().top;
  const isAtEnd = () => view.scrollHeight - view.clientHeight - view.scrollTop < END_PX;
  let ownScrollTop: number | undefined;

  function note(followsEnd: boolean): void {
    const all = messages();
    const top = all.findLast((message) => offsetOf(message) <= 0) ?? all[0];
    position.anchor = top && { key: top.dataset.key ?? '', offset: offsetOf(top) };
    position.followsEnd = followsEnd;
  }
  function restore(): void {
    // Another pane is showing.
    if (view.clientHeight === 0) return;
    const { followsEnd, anchor } = position;
    const message = !followsEnd && anchor && messages().find(({ dataset }) => dataset.key === anchor.key);
    if (followsEnd) view.scrollTop = view.scrollHeight;
    else if (message) view.scrollTop += offsetOf(message) - anchor.offset;
    ownScrollTop = view.scrollTop;
    position.followsEnd = isAtEnd();
  }
  function onScroll(): void {
    if (view.clientHeight === 0 || view.scrollTop === ownScrollTop) return;
    ownScrollTop = undefined;
    note(isAtEnd());
  }
  // What the reader opens stays in view, even at the end.
  const onClick = ({ target }: Event) => (target as Element).closest('[aria-expanded]') && note(false);

  const listening = new AbortController();
  view.addEventListener('scroll', onScroll, listening);
  view.addEventListener('click', onClick, { capture: true, signal: listening.signal });
  const observer = new ResizeObserver(restore);
  for (const element of [view, ...view.children]) observer.observe(element);
  return () => {
    listening.abort();
    observer.disconnect();
  };
}

/** The ref for a conversation's scrolling view. */
export function useReadingPosition(sessionKey: string, isLoaded: boolean) {
  const view = useRef<HTMLDivElement>(null);
  useLayoutEffect(
    () => (isLoaded && view.current ? holdPosition(view.current, readingPositionOf(sessionKey)) : undefined),
    [sessionKey, isLoaded],
  );
  return view;
}
