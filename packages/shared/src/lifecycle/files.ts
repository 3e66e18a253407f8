// A session's files, each a text under a name. They last as long as its transcript.
import type { MediaFile } from '../records/media.ts';
import type { Session } from '../records/session.ts';
import type { Change } from './change.ts';

/** The files that were attached to its spawn, as JSON. */
export const ATTACHMENTS_FILE = 'attachments';
/** The changes in its worktree, as JSON. */
export const DIFF_FILE = 'diff';
/** The same, as it was last read on request while a run was at work in it. */
export const LIVE_DIFF_FILE = 'live-diff';
/** A PDF's text, as JSON. The PDF itself, like an image, is in base64 under its id. */
export const pdfTextFile = (id: string): string => `${id}.txt`;

export function putFile(change: Change, session: Session, name: string, data: string): void {
  // Nothing would remove the file of a session that has been deleted meanwhile.
  change.relyOnSession(session);
  change.add({ type: 'putFile', session, name, data });
}

export function putMedia(change: Change, session: Session, files: MediaFile[]): void {
  for (const { media, bytes, text } of files) {
    putFile(change, session, media.id, bytes.toString('base64'));
    if (text) putFile(change, session, pdfTextFile(media.id), JSON.stringify(text));
  }
}
