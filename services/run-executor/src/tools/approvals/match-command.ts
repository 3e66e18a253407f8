// Whether shell text may run a command that a pattern such as "git push" names. It errs towards yes.
import { matchesPattern } from '@brood/shared';
import { ANY_WORDS, readScript, type ShellWord, type SimpleCommand } from './shell-commands.ts';

/** Longer text, and shells nested more deeply, are asked about unread. */
const MAX_CHARS = 32_000;
const MAX_NESTED_SHELLS = 4;
/** The longest name of a file, with some room for slashes. */
const MAX_NAME_CHARS = 300;

/** These never run their arguments. Any other program may be a wrapper, as `env`, `sudo` and `timeout` are. */
const PASSIVE = new Set(
  'basename cat cd cut diff dirname du echo file grep head ls mkdir pwd realpath stat tail touch tr true wc which'.split(
    ' ',
  ),
);
const SHELLS = new Set('ash bash csh dash fish ksh mksh rbash sh tcsh zsh'.split(' '));
/** Built-ins that run text which is not a command in the script, or that change what a name runs. */
const INDIRECT = new Set('. alias enable eval fc hash source trap'.split(' '));
/** These add arguments that they read from their input. */
const APPENDING = new Set(['xargs', 'parallel']);
/** Settings by which git takes one subcommand for another. */
const GIT_RENAMES = /(^|=)(alias\.|help\.autocorrect|include(if)?\.)/i;

const baseName = (text: string): string => text.slice(text.lastIndexOf('/') + 1);
/** Without its folder or its version, as in `python3.12` and `npm@10`. */
const programName = (text: string): string => baseName(text).replace(/(?<=[a-z])(@[\w.^~-]+|\d[\d.]*)$/i, '');
const isPassive = ({ words: [name] }: SimpleCommand): boolean => !!name && !name.varies && PASSIVE.has(name.text);

/** Arithmetic runs a substitution that it finds in an array's index, even in text that was quoted. */
const hasLiveIndex = (text: string): boolean => /\w\[[^\]]{0,64}(\$\(|`)/.test(text);

function mayBe({ text, varies }: ShellWord, wanted: string): boolean {
  if (!varies) return matchesPattern(wanted, text);
  return wanted.includes('*') || matchesPattern(text, wanted);
}

/** The name that a path or a git refspec ends with, unless that has a wildcard. */
const lastName = (text: string): string | undefined =>
  /(?:^|[/:+])([^/:+*]+)\/*$/.exec(text.slice(-MAX_NAME_CHARS))?.[1];

/** A file or a branch may be reached by any path, and a value may be joined to its option, as in `-XPOST`. */
function hasOperand(words: ShellWord[], wanted: string): boolean {
  const name = lastName(wanted) ?? wanted;
  return words.some(
    ({ text }) =>
      matchesPattern(name, lastName(text) ?? text) || (/^-[a-z]/i.test(text) && matchesPattern(`-*${wanted}`, text)),
  );
}

/** Short options may be split, joined or reordered. Long ones may be cut short, extended or given a value. */
function hasArgument(words: ShellWord[], wanted: string): boolean {
  if (words.some((word) => mayBe(word, wanted))) return true;
  if (!wanted.startsWith('-')) return hasOperand(words, wanted);
  // Programs written in Go take a long option with one dash or two.
  if (words.some(({ text }) => text === `-${wanted}` || `-${text}` === wanted)) return true;
  if (wanted.startsWith('--'))
    return words.some(({ text }) => /^--./.test(text) && (wanted.startsWith(text) || text.startsWith(`${wanted}-`)));
  if (!/^-[a-z]+$/i.test(wanted)) return false;
  const letters = words.map(({ text }) => /^-([a-z*]+)/i.exec(text)?.[1] ?? '').join('');
  return (
    letters.includes('*') || [...wanted.slice(1).toLowerCase()].every((one) => letters.toLowerCase().includes(one))
  );
}

/** The words in text that some other program may run or read as a setting, such as `python -c` or `git -c`. */
function wordsIn(text: string): ShellWord[] {
  const pieces = [text, text.replace(/['"\\]/g, '')].flatMap((form) => form.split(/[\s;&|<>()[\]{}$`'"\\!=,]+/));
  return [...new Set(pieces)].filter(Boolean).map((piece) => ({ text: piece }));
}

/** Whether the words hold the pattern's program and all of its arguments, in any order. */
function holdsPattern([program = '', ...wanted]: string[], words: ShellWord[], mayWrap: boolean): boolean {
  const name = programName(program);
  const names = (mayWrap ? words : words.slice(0, 1)).map((word) => ({ ...word, text: programName(word.text) }));
  // git's subcommands are also programs, such as git-push.
  const dashed = names.flatMap(({ text }) =>
    text.startsWith(`${name}-`) ? { text: text.slice(name.length + 1) } : [],
  );
  const hasProgram = names.some((word) => mayBe(word, name)) || dashed.some(({ text }) => wanted.includes(text));
  if (hasProgram && name === 'git' && words.some(({ text }) => GIT_RENAMES.test(text))) return true;
  return hasProgram && wanted.every((one) => hasArgument([...words, ...dashed], one));
}

/** Whether a shell among the words runs the pattern, or runs text that cannot be seen. */
function startsShell(pattern: string[], words: ShellWord[], depth: number): boolean {
  const at = words.findIndex(({ text }) => SHELLS.has(baseName(text)));
  if (at < 0) return false;
  const rest = words.slice(at + 1);
  const flag = rest.findIndex(({ text }) => /^-[a-z]+$/.test(text) && text.includes('c'));
  const hasOnlyFlagsBefore = rest.slice(0, flag).every(({ text }) => /^-[a-z]+$/.test(text));
  if (flag < 0 || !hasOnlyFlagsBefore || flag === rest.length - 1) return true;
  return rest.slice(flag + 1).some(({ text, varies }) => varies || scriptMayRun(pattern, text, depth + 1));
}

function commandMayRun(pattern: string[], command: SimpleCommand, depth: number, isInert: boolean): boolean {
  const { words, inputs } = command;
  const first = words.find(({ text }) => !/^(command|builtin|-.*)$/.test(text));
  if (first && (first.varies || INDIRECT.has(first.text))) return true;
  if (isInert) return holdsPattern(pattern, words, false);

  const quotedWords = [...words.filter(({ varies }) => !varies).map(({ text }) => text), ...inputs].flatMap(wordsIn);
  if (isPassive(command))
    // What it prints may be run by another command of the script.
    return holdsPattern(pattern, words, false) || holdsPattern(pattern, quotedWords, true);

  const appends = words.findIndex(({ text }) => APPENDING.has(baseName(text)));
  if (appends >= 0) {
    const inner = words.slice(appends + 1).filter(({ text }) => !/^-(0|r|[nP]\d+)$/.test(text));
    if (!isPassive({ words: inner, inputs }) || holdsPattern(pattern, [...inner, ANY_WORDS], false)) return true;
  }
  // Text with a part that varies may be run as a command of its own.
  if (words.some(({ text, varies }) => varies && /\s/.test(text))) return true;
  return holdsPattern(pattern, [...words, ...quotedWords], true) || startsShell(pattern, words, depth);
}

function scriptMayRun(pattern: string[], text: string, depth: number): boolean {
  const script = text.length > MAX_CHARS || depth > MAX_NESTED_SHELLS ? undefined : readScript(text);
  if (!script) return true;
  if (script.commands.some(({ words, inputs }) => [...words.map(({ text }) => text), ...inputs].some(hasLiveIndex)))
    return true;
  const isInert = !script.writesFiles && script.commands.every(isPassive);
  return script.commands.some((command) => commandMayRun(pattern, command, depth, isInert));
}

export function mayRunCommand(pattern: string, text: string): boolean {
  const [program = '', ...wanted] = pattern.split(/\s+/);
  return scriptMayRun([program, ...wanted.filter((word) => word !== '*')], text, 0);
}
