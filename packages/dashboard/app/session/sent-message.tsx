import type { Media } from '@brood/shared';
import type { ComponentChildren } from 'preact';
import { LongText } from '../components/long-text.tsx';
import { clockTime, fullTime } from '../data/format.ts';
import { MediaList } from './media.tsx';

const SHOWN = { maxChars: 4000, maxLines: 24 };

interface SentMessageProps {
  heading: string;
  at: number;
  text: string;
  media?: Media[];
  unread?: boolean;
  /** Follows the heading. */
  children?: ComponentChildren;
}

/** A message to the agent. */
export const SentMessage = ({ heading, at, text, media, unread, children }: SentMessageProps) => (
  <article class={unread ? 'said unread' : 'said'}>
    <div class="byline">
      <b>{heading}</b> <time title={fullTime(at)}>{clockTime(at)}</time>
      {children}
    </div>
    <p class="plain">
      <LongText text={text} {...SHOWN} />
    </p>
    <MediaList media={media} />
  </article>
);
