// The pieces that the chat's screen is made of. Each is given printable text.
import { type Component, Markdown, truncateToWidth, visibleWidth, wrapTextWithAnsi } from '@earendil-works/pi-tui';
import { markdownTheme } from './theme.ts';

export type Draw = (width: number) => readonly string[];

/** The renderer throws on a line that is too wide, as a table or a wide character can be in a narrow terminal. */
export const fitted = (lines: readonly string[], width: number): string[] =>
  lines.map((line) => (visibleWidth(line) > width ? truncateToWidth(line, width, '…') : line));

/** Drawn once for each width, or again after `invalidate`. */
export function block(draw: Draw): Component {
  let drawn: { width: number; lines: string[] } | undefined;
  return {
    render(width) {
      if (drawn?.width !== width) drawn = { width, lines: fitted(draw(width), width) };
      return drawn.lines;
    },
    invalidate() {
      drawn = undefined;
    },
  };
}

/** Wrapped, with `first` before its first line and `rest` before the others. */
export function wrapped(text: string, width: number, first = '', rest = ' '.repeat(visibleWidth(first))): string[] {
  const lines = wrapTextWithAnsi(text.replaceAll('\t', '    '), Math.max(1, width - visibleWidth(first)));
  return lines.map((line, index) => (index === 0 ? first : rest) + line);
}

/** Amounts such as `$5 and $6` are commoner in these answers than formulas. */
export const markdown = (text: string): Markdown =>
  new Markdown(text, 0, 0, markdownTheme, undefined, { renderLatex: false, preserveOrderedListMarkers: true });

/** Indented, so that no text of a model's can pass for the person's or for a prompt. */
export const replyLines = (text: Markdown, width: number): string[] => [
  '',
  ...text.render(Math.max(1, width - 2)).map((line) => `  ${line}`.trimEnd()),
];
