import { TextDecoder } from 'node:util';
import { MAX_OUTPUT_CHARS } from '@brood/machines';
import { mediaKindOf } from '@brood/media';
import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { readMedia } from './read-media.ts';
import { noteSeen } from './seen-text.ts';
import { asShown, decodeUtf8, encodingOf, withoutBom } from './text-encoding.ts';
import { atLeast } from './whole-number.ts';

/** No text has more characters than bytes. */
const MAX_PAGE_BYTES = MAX_OUTPUT_CHARS;
const NEWLINE = 0x0a;

const parameters = z.strictObject({
  path: z.string(),
  // Models often count from 0, which can only mean the start.
  offset: atLeast(0).optional().describe('First line, from 1'),
  limit: atLeast(1).optional().describe('Most lines to return'),
});

const NOT_UTF8 =
  'is not UTF-8: \uFFFD stands for a byte that cannot be shown. Leave it in place, and the byte is kept.';

export const readTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'read',
  description: 'Read a text file, image or PDF. Paths are relative to the working folder. Long files come in pages.',
  parameters,
  effects: 'none',
  async run({ path, offset: asked, limit = Infinity }, { machine, signal }) {
    const offset = asked || 1;
    const { start, chunks } = await peek(machine.readFile(path));
    const wantsLines = offset > 1 || limit !== Infinity;
    const content = mediaKindOf(start) ? await readMedia(chunks, path, { wantsLines, signal }) : asUtf8(chunks);
    if ('media' in content) return { text: `Read ${path}.`, files: [content] };
    const { bytes, linesBefore } = await readFromLine(Buffer.isBuffer(content) ? [content] : content, offset, signal);
    if (bytes.length === 0) {
      if (offset === 1) return '[empty file]';
      throw new Error(`${path}: offset ${offset} is past the end; the file has ${linesBefore} line(s)`);
    }
    const { end, lines } = wholeLines(bytes, limit);
    const page = bytes.subarray(0, end || MAX_PAGE_BYTES);
    if (page.includes(0)) throw new Error(`${path}: binary, not text; inspect it with a command`);
    const decoded = decodeUtf8(page);
    const shown = asShown(offset === 1 ? withoutBom(decoded) : decoded);
    noteSeen(machine, path, shown);
    // A line that is cut may end inside a character.
    const text = end > 0 && !decoded.isWellFormed() ? `[${path} ${NOT_UTF8}]\n${shown}` : shown;
    if (end === bytes.length) return text;
    if (end > 0) return `${text}[Lines ${offset}-${offset + lines - 1}. Read on with offset=${offset + lines}.]`;
    return `${text}\n[Line ${offset} is cut at ${MAX_PAGE_BYTES} bytes; a command such as cut -b shows the rest. The next line is offset=${offset + 1}.]`;
  },
};

/** The first chunk, and all of them from the first. */
async function peek(source: AsyncIterable<Buffer>): Promise<{ start: Buffer; chunks: AsyncIterable<Buffer> }> {
  const iterator = source[Symbol.asyncIterator]();
  const first = await iterator.next();
  async function* chunks() {
    try {
      for (let next = first; !next.done; next = await iterator.next()) yield next.value;
    } finally {
      await iterator.return?.();
    }
  }
  return { start: first.value ?? Buffer.alloc(0), chunks: chunks() };
}

/** Converts UTF-16 as it is read, and passes anything else through. */
async function* asUtf8(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let decoder: TextDecoder | undefined;
  for await (const chunk of chunks) {
    decoder ??= new TextDecoder(encodingOf(chunk));
    yield decoder.encoding === 'utf-8' ? chunk : Buffer.from(decoder.decode(chunk, { stream: true }));
  }
}

/** The bytes from the start of a line: to the file's end, or to more than a page. */
async function readFromLine(chunks: AsyncIterable<Buffer> | Buffer[], line: number, signal: AbortSignal) {
  const kept: Buffer[] = [];
  let keptBytes = 0;
  let newlines = 0;
  let midLine = false;
  for await (const chunk of chunks) {
    signal.throwIfAborted();
    let start = 0;
    while (newlines < line - 1 && start < chunk.length) {
      const newline = chunk.indexOf(NEWLINE, start);
      midLine = newline === -1;
      start = midLine ? chunk.length : newline + 1;
      if (!midLine) newlines++;
    }
    // Even an empty view would hold its whole chunk in memory.
    if (start < chunk.length) kept.push(chunk.subarray(start));
    keptBytes += chunk.length - start;
    if (keptBytes > MAX_PAGE_BYTES) break;
  }
  return { bytes: Buffer.concat(kept), linesBefore: newlines + Number(midLine) };
}

/** How many whole lines, up to `limit`, fit on a page, and where they end. */
function wholeLines(bytes: Buffer, limit: number): { end: number; lines: number } {
  let end = 0;
  let lines = 0;
  while (lines < limit && end < bytes.length) {
    const next = bytes.indexOf(NEWLINE, end) + 1 || bytes.length;
    if (next > MAX_PAGE_BYTES) break;
    end = next;
    lines++;
  }
  return { end, lines };
}
