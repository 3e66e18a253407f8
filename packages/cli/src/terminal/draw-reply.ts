import wrapAnsi from 'wrap-ansi';
import { printable } from './text.ts';

/** The end of a reply that is being written, after an empty line, in `rows` at most. */
export function drawReply(text: string, columns: number, rows: number): string[] {
  if (!text || rows < 2) return [];
  const last = printable(text).trim().replaceAll('\t', '    ').split('\n').slice(-rows).join('\n');
  const lines = wrapAnsi(last.slice(-2 * columns * rows), columns, { hard: true, trim: false }).split('\n');
  return ['', ...lines.slice(1 - rows)];
}
