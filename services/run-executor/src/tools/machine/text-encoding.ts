// Decodes a file without loss, so that whatever is not changed is saved as the same bytes.
import { isUtf8 } from 'node:buffer';

export type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be';

export interface DecodedFile {
  encoding: Encoding;
  hasBom: boolean;
  /** Without the BOM. A byte that is not UTF-8 is the lone surrogate U+DC00 + byte, as in Python's `surrogateescape`. */
  text: string;
}

const BOM = '\uFEFF';
/** A file that was converted twice has more than one CR. */
export const CRLF = /(?<!\r)\r+\n/g;
const ESCAPE_BASE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/u;
/** In Latin-1 text: a multi-byte sequence that RFC 3629 allows, or else one byte outside ASCII. */
const NON_ASCII =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[\x80-\xff]/g;

/** Only a BOM marks UTF-16. */
export function encodingOf(start: Buffer): Encoding {
  if (start[0] === 0xff && start[1] === 0xfe) return 'utf-16le';
  return start[0] === 0xfe && start[1] === 0xff ? 'utf-16be' : 'utf-8';
}

export function decodeUtf8(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes
    .toString('latin1')
    .replace(NON_ASCII, (sequence) =>
      sequence.length > 1
        ? Buffer.from(sequence, 'latin1').toString()
        : String.fromCharCode(ESCAPE_BASE + sequence.charCodeAt(0)),
    );
}

export function decodeFile(bytes: Buffer): DecodedFile {
  const encoding = encodingOf(bytes);
  if (encoding !== 'utf-8' && bytes.length % 2 === 1) throw new Error('starts as UTF-16, but ends in half a character');
  const text =
    encoding === 'utf-8'
      ? decodeUtf8(bytes)
      : (encoding === 'utf-16be' ? Buffer.from(bytes).swap16() : bytes).toString('utf16le');
  return { encoding, hasBom: text.startsWith(BOM), text: withoutBom(text) };
}

export function encodeFile({ encoding, hasBom, text }: DecodedFile): Buffer {
  const whole = hasBom ? BOM + text : text;
  if (encoding === 'utf-16le') return Buffer.from(whole, 'utf16le');
  if (encoding === 'utf-16be') return Buffer.from(whole, 'utf16le').swap16();
  const bytes = Buffer.allocUnsafe(Buffer.byteLength(whole));
  let length = 0;
  for (const [index, piece] of whole.split(ESCAPED_BYTE).entries()) {
    if (index % 2 === 0) length += bytes.write(piece, length);
    else bytes[length++] = piece.charCodeAt(0) - ESCAPE_BASE;
  }
  return bytes.subarray(0, length);
}

export const withoutBom = (text: string): string => (text.startsWith(BOM) ? text.slice(1) : text);

/** Decoded text as a model is shown it: LF for CRLF, and U+FFFD for each byte that could not be decoded. */
export const asShown = (text: string): string => text.replace(CRLF, '\n').toWellFormed();

/** In an encoding such as Latin-1 or GBK, as opposed to UTF-8 with a few stray bytes. */
export function hasLegacyEncoding({ encoding, hasBom, text }: DecodedFile): boolean {
  if (encoding !== 'utf-8' || hasBom || text.isWellFormed()) return false;
  const nonAscii = text.replace(/[\0-\x7f]+/g, '');
  // Double-byte encodings are valid UTF-8 by chance for up to half of their characters.
  return nonAscii.replace(/\p{Cs}+/gu, '').length < 0.9 * nonAscii.length;
}
