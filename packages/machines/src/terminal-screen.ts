// Applies the control sequences with which programs colour and redraw their output (ECMA-48, and xterm's additions).

/** Rows that the cursor can still reach. Those above have scrolled off, and are final. */
const ROWS = 50;
/** Redrawing a row copies it, so a longer one scrolls off at once. Lines are never wrapped. */
const MAX_COLUMNS = 2000;
/** A sequence that has not ended by then is not one. Room for a hyperlink's address. */
const MAX_SEQUENCE_CHARS = 4096;

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they are what is parsed
const CONTROL = /[\x07\b\r\x1b]/;
/** A control sequence, a control string such as a title or a link, any other escape sequence, or one control character. */
const TOKEN =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*([0-~])|[\x07\b\n\r\x1b]/g;
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)$/;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: see above

/** The last rows of a command's output, as a terminal would show them, without colours. */
export class TerminalScreen {
  readonly #scrollOff: (text: string) => void;
  #rows = [''];
  #row = 0;
  #column = 0;
  #saved = { row: 0, column: 0 };
  /** The start of a sequence whose end has not come. */
  #unfinished = '';

  /** `scrollOff` is given the text that can no longer change, in order. */
  constructor(scrollOff: (text: string) => void) {
    this.#scrollOff = scrollOff;
  }

  write(output: string): void {
    let text = this.#unfinished + output;
    this.#unfinished = UNFINISHED.exec(text.slice(-MAX_SEQUENCE_CHARS))?.[0] ?? '';
    text = text.slice(0, text.length - this.#unfinished.length).replaceAll('\r\n', '\n');
    let at = CONTROL.test(text) ? 0 : this.#skipToLastRows(text);
    const rest = text.slice(at);
    at = 0;
    for (const { 0: token, 1: parameters = '', 2: final, 3: escaped, index } of rest.matchAll(TOKEN)) {
      this.#print(rest.slice(at, index));
      at = index + token.length;
      if (final) this.#controlSequence(final, parameters);
      else this.#control(escaped ?? token);
    }
    this.#print(rest.slice(at));
  }

  /** Scrolls everything off, and starts again on an empty screen. */
  flush(): void {
    // Rows below the cursor that were erased show nothing.
    while (this.#rows.length - 1 > this.#row && this.#rows.at(-1) === '') this.#rows.pop();
    this.#scrollOff(this.#rows.join('\n'));
    this.#clear();
  }

  /** The fast path for plain text: passes on the lines that would only scroll through. Returns their length. */
  #skipToLastRows(text: string): number {
    if (this.#row < this.#rows.length - 1 || this.#column !== this.#line.length) return 0;
    let end = text.length;
    for (let rows = 0; rows < ROWS && end > 0; rows++) end = text.lastIndexOf('\n', end - 1);
    if (end <= 0) return 0;
    this.flush();
    this.#scrollOff(text.slice(0, end + 1));
    return end + 1;
  }

  get #line(): string {
    return this.#rows[this.#row] ?? '';
  }

  set #line(text: string) {
    this.#rows[this.#row] = text;
  }

  #print(text: string): void {
    if (text === '') return;
    const line = this.#line;
    const end = this.#column + text.length;
    this.#line = line.slice(0, this.#column).padEnd(this.#column) + text + line.slice(end);
    this.#column = end;
    if (end > MAX_COLUMNS) this.flush();
  }

  /** A control character, or the last character of an escape sequence. */
  #control(code: string): void {
    if (code === '\n') this.#newLine();
    else if (code === '\r') this.#column = 0;
    else if (code === '\b') this.#moveTo(this.#row, this.#column - 1);
    else if (code === 'M') this.#moveTo(this.#row - 1, this.#column);
    else if (code === '7') this.#saved = { row: this.#row, column: this.#column };
    else if (code === '8') this.#moveTo(this.#saved.row, this.#saved.column);
    else if (code === 'c') this.#clear();
  }

  #controlSequence(final: string, parameters: string): void {
    if (final === 'm') return;
    const [first = 0, second = 0] = parameters.split(';').map(Number);
    // Private sequences, such as the one that hides the cursor, change no text.
    if (Number.isNaN(first + second)) return;
    const [row, column, count] = [this.#row, this.#column, first || 1];
    if (final === 'A') this.#moveTo(row - count, column);
    else if (final === 'B') this.#moveTo(row + count, column);
    else if (final === 'C') this.#moveTo(row, column + count);
    else if (final === 'D') this.#moveTo(row, column - count);
    else if (final === 'E') this.#moveTo(row + count, 0);
    else if (final === 'F') this.#moveTo(row - count, 0);
    else if (final === 'G') this.#moveTo(row, count - 1);
    else if (final === 'H' || final === 'f') this.#moveTo(count - 1, second - 1);
    else if (final === 'K') this.#eraseInLine(first);
    else if (final === 'J') this.#eraseInDisplay(first);
    else if (final === 's') this.#control('7');
    else if (final === 'u') this.#control('8');
  }

  #newLine(): void {
    if (this.#row === ROWS - 1) {
      this.#scrollOff(`${this.#rows.shift()}\n`);
      this.#row--;
    }
    this.#moveTo(this.#row + 1, 0);
  }

  #moveTo(row: number, column: number): void {
    this.#row = Math.max(0, Math.min(row, ROWS - 1));
    this.#column = Math.max(0, Math.min(column, MAX_COLUMNS));
    while (this.#rows.length <= this.#row) this.#rows.push('');
  }

  /** 0: from the cursor. 1: up to the cursor. 2: all. */
  #eraseInLine(mode: number): void {
    const rest = this.#line.slice(this.#column + 1);
    if (mode === 0) this.#line = this.#line.slice(0, this.#column);
    else this.#line = mode === 1 && rest ? ' '.repeat(this.#column + 1) + rest : '';
  }

  /** The same modes. Mode 3 erases what has scrolled off, which is kept here. */
  #eraseInDisplay(mode: number): void {
    if (mode > 2) return;
    this.#eraseInLine(mode);
    if (mode !== 0) this.#rows.fill('', 0, this.#row);
    if (mode !== 1) this.#rows.length = this.#row + 1;
  }

  #clear(): void {
    this.#rows = [''];
    this.#row = this.#column = 0;
  }
}
