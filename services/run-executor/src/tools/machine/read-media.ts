import { MAX_OUTPUT_CHARS } from '@brood/machines';
import { MAX_MEDIA_BYTES, prepareMedia } from '@brood/media';
import { describeMedia, MAX_PDF_BYTES, type MediaFile, messageOf, Semaphore } from '@brood/shared';

/** With their images, about what a few pages of `read` cost. A longer PDF is paged through as text. */
const MAX_WHOLE_PAGES = 20;

/** Each holds a whole file in memory. */
const reads = new Semaphore(4);

/** An image or a short PDF, whole. Otherwise, or if lines were asked for, a PDF's text. */
export async function readMedia(
  chunks: AsyncIterable<Buffer>,
  path: string,
  { wantsLines, signal }: { wantsLines: boolean; signal: AbortSignal },
): Promise<MediaFile | Buffer> {
  const file = await reads.run(async () => {
    const kept: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of chunks) {
      signal.throwIfAborted();
      kept.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_MEDIA_BYTES) break;
    }
    return prepareMedia(Buffer.concat(kept), path).catch((error) => {
      throw new Error(`${path} ${messageOf(error)}`);
    });
  });
  const { media, text } = file;
  if (!('pages' in media)) return file;
  const isShort = media.pages <= MAX_WHOLE_PAGES && media.bytes <= MAX_PDF_BYTES && media.textBytes <= MAX_OUTPUT_CHARS;
  if (isShort && !(wantsLines && text)) return file;
  const content = text || 'It has none, and may be a scan. A command such as pdftoppm makes images of its pages.\n';
  return Buffer.from(`[${describeMedia(media)}, as text only:]\n${content}`);
}
