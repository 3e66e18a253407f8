// Which images and PDFs a request holds. The plan is a function of the context, and a longer context changes what an
// earlier request held only when a limit is passed. So requests keep their prefix.
import type { Model } from '../config/models.ts';
import { vendorOf } from '../config/vendors.ts';
import type { Media } from '../records/media.ts';
import { type Entry, hasMedia, mediaOf } from '../records/transcript.ts';
import { BYTES_PER_TOKEN, own } from '../text.ts';
import { isSentIn } from './context.ts';

/** Gemini takes 20 MB a request, in base64 and with the text. */
export const MAX_REQUEST_MEDIA_BYTES = 8 * 1024 * 1024;
/** Bedrock's limit for one document. */
export const MAX_PDF_BYTES = 4_500_000;
/** Bedrock's limit, and that of the vendors that take fewer. */
const MAX_FILES = 20;
const MAX_FILES_BY_VENDOR = { groq: 5, mistral: 8 };
/** Anthropic's limit, for pages and images together. */
const MAX_PAGES = 100;
/** Of the context window. A compaction does not shorten media, so it must have room without them. */
const WINDOW_SHARE = 0.4;
/** Of that, so that one PDF leaves room for some images. */
const PDF_SHARE = 0.75;
/** Anthropic's formula, which is among the highest. A page is sent as an image as well as text. */
const PIXELS_PER_TOKEN = 750;
const PAGE_TOKENS = 1600;

export interface PlannedMedia {
  media: Media;
  /** `text` is a PDF's, cut to `tokens`. The last three are reasons for a note in its place. */
  form: 'file' | 'text' | 'unsupported' | 'refused' | 'no room';
  tokens: number;
  entry: Entry;
  position: number;
  /** The position of the entry from which it has had this form, if the model was first sent another. */
  changedAt?: number;
}

type Load = Record<'files' | 'pages' | 'bytes' | 'tokens', number>;

const limitsOf = ({ provider, contextWindow }: Model): Load => ({
  files: own(MAX_FILES_BY_VENDOR, vendorOf(provider) ?? '') ?? MAX_FILES,
  pages: MAX_PAGES,
  bytes: MAX_REQUEST_MEDIA_BYTES,
  tokens: contextWindow * WINDOW_SHARE,
});

export const mediaTokens = (plan: PlannedMedia[]): number => plan.reduce((sum, { tokens }) => sum + tokens, 0);

function exceeds(plan: PlannedMedia[], limits: Load, share = 1): boolean {
  const files = plan.flatMap(({ media, form }) => (form === 'file' ? media : []));
  return (
    files.length > limits.files * share ||
    files.reduce((sum, media) => sum + ('pages' in media ? media.pages : 1), 0) > limits.pages * share ||
    files.reduce((sum, { bytes }) => sum + bytes, 0) > limits.bytes * share ||
    mediaTokens(plan) > limits.tokens * share
  );
}

type Form = Pick<PlannedMedia, 'form' | 'tokens'>;

/** A PDF falls back to its text, and anything else to a note. */
function withoutFile(media: Media, limits: Load, reason: PlannedMedia['form']): Form {
  if (!('pages' in media) || media.textBytes === 0) return { form: reason, tokens: 0 };
  return { form: 'text', tokens: Math.ceil(Math.min(media.textBytes / BYTES_PER_TOKEN, limits.tokens * PDF_SHARE)) };
}

function firstForm(media: Media, { input }: Model, limits: Load): Form {
  if (!input.includes('pages' in media ? 'pdf' : 'image')) return withoutFile(media, limits, 'unsupported');
  if (!('pages' in media)) return { form: 'file', tokens: Math.ceil((media.width * media.height) / PIXELS_PER_TOKEN) };
  const tokens = media.pages * PAGE_TOKENS + Math.ceil(media.textBytes / BYTES_PER_TOKEN);
  const fits = media.bytes <= MAX_PDF_BYTES && media.pages <= MAX_PAGES && tokens <= limits.tokens * PDF_SHARE;
  return fits ? { form: 'file', tokens } : withoutFile(media, limits, 'no room');
}

const DROPPED: Form = { form: 'no room', tokens: 0 };

/** Makes room for the `latest`, which the model has not been sent yet. */
function fit(earlier: PlannedMedia[], latest: PlannedMedia[], limits: Load, position: number): void {
  const all = [...earlier, ...latest];
  if (!exceeds(all, limits)) return;
  // Tools' go first, as they can be had again, and down to half so that the next ones keep the prefix.
  for (const item of earlier.filter(({ entry }) => entry.role === 'tool')) {
    if (exceeds(all, limits, 1 / 2)) Object.assign(item, DROPPED, { changedAt: position });
  }
  for (const item of earlier.filter(({ entry }) => entry.role !== 'tool')) {
    if (exceeds(all, limits)) Object.assign(item, DROPPED, { changedAt: position });
  }
  const files = () => latest.filter(({ form }) => form === 'file');
  for (const item of files().reverse()) {
    if (exceeds(files(), limits)) Object.assign(item, withoutFile(item.media, limits, 'no room'));
  }
  const texts = latest.filter(({ form }) => form === 'text');
  const each = Math.floor((limits.tokens - mediaTokens(files())) / texts.length);
  if (exceeds(all, limits)) for (const item of texts) item.tokens = Math.min(item.tokens, each);
}

/** Every image and PDF of a context, in order, with the form in which this model gets it. */
export function planMedia(context: readonly Entry[], model: Model): PlannedMedia[] {
  if (!context.some(hasMedia)) return [];
  const [limits, isSent] = [limitsOf(model), isSentIn(context)];
  const plan: PlannedMedia[] = [];
  let earlier: PlannedMedia[] = [];
  let latest: PlannedMedia[] = [];
  for (const [position, entry] of context.entries()) {
    for (const media of isSent(entry, position) ? mediaOf(entry) : []) {
      const item = { media, entry, position, ...firstForm(media, model, limits) };
      plan.push(item);
      latest.push(item);
    }
    const refusal = entry.role === 'user' && entry.refusedMedia?.model === model.ref && entry.refusedMedia.which;
    if (!refusal && entry.role !== 'assistant') continue;
    // A request ended here.
    fit(earlier, latest, limits, position);
    for (const item of refusal ? { earlier, latest, all: [...earlier, ...latest] }[refusal] : []) {
      if (item.form === 'file')
        Object.assign(item, withoutFile(item.media, limits, 'refused'), { changedAt: position });
    }
    earlier = [...earlier, ...latest].filter(({ tokens }) => tokens > 0);
    latest = [];
  }
  fit(earlier, latest, limits, context.length);
  return plan;
}
