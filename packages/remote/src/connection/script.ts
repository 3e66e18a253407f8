import { shellQuoted } from '@brood/shared';

/** One word of POSIX shell that stands for exactly this text. */
function quote(text: string): string {
  if (text.includes('\0')) throw new Error('a NUL character cannot be passed to a shell');
  return shellQuoted(text);
}

/** Shell text. It is a type of its own, so that a string cannot become code by mistake. */
export class Script {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

type Value = Script | string | number | Value[];

function render(value: Value): string {
  if (value instanceof Script) return value.text;
  return Array.isArray(value) ? value.map(render).join(' ') : quote(`${value}`);
}

/**
 * A script in which each value is one quoted word, or several for an array. Backslashes are the shell's, and the
 * shell's own `${name}` is written `\${name}`.
 */
export function sh({ raw }: TemplateStringsArray, ...values: Value[]): Script {
  return new Script(String.raw({ raw: raw.map((part) => part.replaceAll('\\${', '${')) }, ...values.map(render)));
}
