import { MIMEType } from 'node:util';
import type { Fetched } from '@brood/machines/network';
import { htmlToMarkdown } from './html-to-markdown.ts';

/** Where HTML and XML must declare their encoding. */
const DECLARATION_BYTES = 1024;
const BYTE_ORDER_MARKS = { efbbbf: 'utf-8', fffe: 'utf-16le', feff: 'utf-16be' };
const BINARY_TYPE = /^(image\/(?!svg)|audio\/|video\/|font\/|application\/pdf$)/;

function mediaType(header: string | undefined): MIMEType | undefined {
  try {
    return new MIMEType(header ?? '');
  } catch {
    return undefined;
  }
}

function decode(body: Buffer, charset: string | null | undefined): string {
  const start = body.toString('hex', 0, 3);
  const marked = Object.entries(BYTE_ORDER_MARKS).find(([mark]) => start.startsWith(mark))?.[1];
  const declared = /<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)/i;
  try {
    const encoding = marked ?? charset ?? declared.exec(body.toString('latin1', 0, DECLARATION_BYTES))?.[1];
    return new TextDecoder(encoding).decode(body);
  } catch {
    // An encoding that does not exist.
    return body.toString();
  }
}

/** A response's body as text for a model. Throws if it is not text. */
export async function pageText({ url, contentType, body }: Fetched, signal: AbortSignal): Promise<string> {
  const type = mediaType(contentType);
  const text = decode(body, type?.params.get('charset'));
  if (BINARY_TYPE.test(type?.essence ?? '') || text.includes('\0')) {
    throw new Error('That is not text. Download it with a command, such as curl.');
  }
  const isHtml = type
    ? /^(text\/html|application\/xhtml\+xml)$/.test(type.essence)
    : /^\s*<(!doctype )?html/i.test(text);
  return isHtml ? htmlToMarkdown(text, url, signal) : text;
}
