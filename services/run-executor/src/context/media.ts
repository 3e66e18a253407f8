// Loads the images and PDFs of a request.
import {
  BYTES_PER_TOKEN,
  describeMedia,
  type Entry,
  type Media,
  type Model,
  type PlannedMedia,
  planMedia,
  type UserEntry,
} from '@brood/shared';
import type { MediaPart, Message } from '../model/types.ts';
import type { Turn } from '../turn/turn.ts';
import { type MessageList, toMessages } from './messages.ts';

const NOT_SHOWN = {
  unsupported: 'this model cannot take it',
  refused: 'the provider refused it',
  'no room': 'a request has room for only so many. If you need it, get it again',
  missing: 'it is no longer stored',
};

async function partsOf({ store, session }: Turn, { media, form, tokens }: PlannedMedia): Promise<MediaPart[]> {
  const label = describeMedia(media);
  const note = (reason: keyof typeof NOT_SHOWN): MediaPart[] => {
    const noText = 'pages' in media && media.textBytes === 0 ? ' It has no text, and may be a scan.' : '';
    return [{ type: 'text', text: `[${label}, is not shown: ${NOT_SHOWN[reason]}.${noText}]` }];
  };
  if (form === 'file') {
    const base64 = await store.files.media(session, media.id);
    if (!base64) return note('missing');
    return [
      { type: 'text', text: `[${label}:]` },
      { type: 'file', mediaType: media.mediaType, base64 },
    ];
  }
  if (form !== 'text') return note(form);
  const whole = await store.files.pdfText(session, media.id);
  if (whole === undefined) return note('missing');
  const text = Buffer.from(whole).toString('utf8', 0, tokens * BYTES_PER_TOKEN);
  const end = text === whole ? '[End of the PDF.]' : '\n[The rest of the PDF is cut, for lack of room.]';
  return [{ type: 'text', text: `[${label}, as text only:]\n${text}${end}` }];
}

/** The conversation as this model is sent it, with `more` entries after the turn's own. */
export async function messagesFor(turn: Turn, model: Model, list: MessageList, more: UserEntry[]): Promise<Message[]> {
  const added = more.map((entry): Entry => ({ ...entry, runId: turn.run.id, at: 0 }));
  const context = added.length > 0 ? [...turn.context, ...added] : turn.context;
  const plan = planMedia(context, model);
  if (plan.length === 0) return list.of(context, turn.session.contextFrom);
  const parts = new Map<Media, MediaPart[]>();
  for (const item of plan) parts.set(item.media, await partsOf(turn, item));
  const changed = plan.flatMap(({ position, changedAt = position }) => context.slice(position, changedAt));
  return toMessages(context, turn.session.contextFrom, { parts, changed });
}
