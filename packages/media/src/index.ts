import { createHash } from 'node:crypto';
import { abridge, LIMITS, type MediaFile, Semaphore } from '@brood/shared';
import { LRUCache } from 'lru-cache';
import { convertImage } from './image.ts';
import { readPdf } from './pdf.ts';

/** Room for a long scan, or a photograph at full size. */
export const MAX_MEDIA_BYTES = 32 * 1024 * 1024;

/** PNG, JPEG, GIF and WebP. No other of the image library's decoders is given untrusted bytes. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a file signature
const IMAGE_SIGNATURE = /^(\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP)/s;

/** Each conversion can take hundreds of megabytes. */
const conversions = new Semaphore(2);
/** A request is decided again after a conflict, and a long PDF is read a page at a time. */
const recent = new LRUCache<string, MediaFile>({
  maxSize: 2 * MAX_MEDIA_BYTES,
  ttl: 60_000,
  ttlAutopurge: true,
  sizeCalculation: ({ bytes, text = '' }) => bytes.length + 2 * text.length,
});

const sha256 = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('hex');

/** Goes by a file's first bytes, since names and declared types are often wrong. */
export function mediaKindOf(start: Buffer): 'image' | 'pdf' | undefined {
  const signature = start.toString('latin1', 0, 12);
  if (signature.startsWith('%PDF-')) return 'pdf';
  return IMAGE_SIGNATURE.test(signature) ? 'image' : undefined;
}

/** Rejects with a reason that follows the file's name. */
export async function prepareMedia(source: Buffer, name: string): Promise<MediaFile> {
  const kind = mediaKindOf(source);
  if (!kind) throw new Error('is not a PNG, JPEG, GIF, WebP or PDF file');
  if (source.length > MAX_MEDIA_BYTES) throw new Error(`is over the limit of ${MAX_MEDIA_BYTES} bytes`);
  const hash = sha256(source);
  const file = recent.get(hash) ?? (await conversions.run(() => (kind === 'pdf' ? pdfFile : imageFile)(source)));
  recent.set(hash, file);
  return { ...file, media: { ...file.media, name: abridge(name, LIMITS.labelChars).toWellFormed() } };
}

async function imageFile(source: Buffer): Promise<MediaFile> {
  const { bytes, format, ...size } = await convertImage(source);
  const id = `${sha256(bytes)}.${format}`;
  return { media: { id, name: '', mediaType: `image/${format}`, bytes: bytes.length, ...size }, bytes };
}

async function pdfFile(bytes: Buffer): Promise<MediaFile> {
  const { pages, text } = await readPdf(bytes);
  const sizes = { bytes: bytes.length, pages, textBytes: Buffer.byteLength(text) };
  return { media: { id: `${sha256(bytes)}.pdf`, name: '', mediaType: 'application/pdf', ...sizes }, bytes, text };
}
