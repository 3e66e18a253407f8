// Searches in two steps. Ripgrep walks the folder for the names of matching files, in parallel and so in no order.
// Then it reads the first of those by name, after the machine has checked that each may be read.
import { posix } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import type { SearchHit, SearchQuery, TextQuery } from '../machine.ts';
import { type Scope, scopeOf } from './glob.ts';

export type { SearchHit, SearchQuery };

/** Long enough for a cold disk. */
export const SEARCH_TIMEOUT_MS = 60_000;
/** For one batch: many times what a tool result holds. */
const MAX_LINES_BYTES = 8 * 1024 * 1024;
/** Minified files have lines of megabytes. */
const MAX_LINE_BYTES = 500;
/** Each is held open while it is read. */
const FILES_PER_BATCH = 128;
const NAMES_PER_BATCH = 20_000;

/** Neither the operator's settings nor files that cannot be read affect a search. */
const COMMON_ARGS = ['--no-config', '--no-ignore-global', '--no-messages', '--no-ignore-messages', '--null'];

/** A file or folder that may be read, on some machine. */
export interface SearchRoot {
  isFolder: boolean;
  /** Folders in it that a walk from outside finds empty, and that are walked by themselves. */
  mounts?: string[];
  /** More arguments for the walk, such as what to leave out. */
  walkArgs: string[];
  /** Runs ripgrep in the folder or a mount, until it ends or `onOutput` returns false. Rejects if it complains. */
  ripgrep(args: string[], onOutput: (chunk: Buffer) => boolean, mount?: string): Promise<void>;
  /** A path by which ripgrep can read a file in the folder (or with '', the file itself), unless it is off limits. */
  open(name: string): { path: string; release(): void } | undefined;
}

export async function search(query: SearchQuery, openRoot: (path: string) => Promise<SearchRoot>) {
  const scope = scopeOf(query.path, query.glob);
  const { path } = scope;
  const root = await openRoot(path);
  const names = root.isFolder ? await walk(root, query, scope) : [''];
  const hits: SearchHit[] = [];
  for (let at = 0; at < names.length && hits.length < query.limit; at += FILES_PER_BATCH) {
    const files = new Map<string, string>();
    const opened = names.slice(at, at + FILES_PER_BATCH).map((name) => {
      const file = root.open(name);
      if (file) files.set(file.path, posix.join(path, name));
      return file;
    });
    try {
      if (!query.text) hits.push(...[...files.values()].map((name) => ({ path: name })));
      else if (files.size > 0) {
        const found = await readMatches(root, query.text, files, query.limit - hits.length);
        for (const hit of found) hits.push(hit);
      }
    } finally {
      for (const file of opened) file?.release();
    }
  }
  return hits.slice(0, query.limit);
}

function patternArgs({ pattern, ignoreCase, literal, multiline }: TextQuery): string[] {
  if (pattern.includes('\0')) throw new Error('A pattern cannot hold a NUL character.');
  return [
    '--crlf',
    ...(ignoreCase ? ['--ignore-case'] : []),
    ...(literal ? ['--fixed-strings'] : []),
    ...(multiline ? ['--multiline', '--multiline-dotall'] : []),
    // `read` shows CRLF as LF, so that is what a model asks for.
    `--regexp=${multiline && !literal ? pattern.replace(/\\.|\[(?:\\.|[^\]])*\]|\n/gs, orCrlf) : pattern}`,
  ];
}

const orCrlf = (token: string): string => (token === '\\n' || token === '\n' ? '(?:\\r?\\n)' : token);

/** The first names in order: enough for `limit` hits, with some to spare for files that have changed since. */
async function walk(root: SearchRoot, query: SearchQuery, { filter, walkArgs }: Scope): Promise<string[]> {
  const args = [
    ...COMMON_ARGS,
    '--hidden',
    '--glob=!.git',
    ...root.walkArgs,
    ...walkArgs,
    ...(query.includeIgnored ? ['--no-ignore'] : []),
    ...(query.text ? ['--files-with-matches', ...patternArgs(query.text)] : ['--files']),
    '.',
  ];
  const decoder = new StringDecoder();
  let kept: string[] = [];
  let unfiltered: string[] = [];
  let partial = '';
  const sortIn = () => {
    kept = [...kept, ...filter(unfiltered)].sort().slice(0, query.limit + FILES_PER_BATCH);
    unfiltered = [];
  };
  const collect = (prefix: string) => (chunk: Buffer) => {
    const names = (partial + decoder.write(chunk)).split('\0');
    partial = names.pop() ?? '';
    for (const name of names) unfiltered.push(prefix + name.slice('./'.length));
    if (unfiltered.length >= NAMES_PER_BATCH) sortIn();
    return true;
  };
  await root.ripgrep(args, collect(''));
  for (const mount of root.mounts ?? []) await root.ripgrep(args, collect(`${mount}/`), mount);
  sortIn();
  return kept;
}

/** `files` maps the path that ripgrep is given to the one that is shown. */
async function readMatches(root: SearchRoot, text: TextQuery, files: Map<string, string>, limit: number) {
  const format = text.countOnly
    ? ['--count']
    : [
        '--line-number',
        `--context=${text.context ?? 0}`,
        '--no-context-separator',
        `--max-count=${limit}`,
        `--max-columns=${MAX_LINE_BYTES}`,
        '--max-columns-preview',
      ];
  // One thread keeps the files in order. Without --text, a binary file gets a notice in another format.
  const args = [...COMMON_ARGS, '--threads=1', '--text', '--with-filename', ...format, ...patternArgs(text)];
  const chunks: Buffer[] = [];
  let bytes = 0;
  await root.ripgrep([...args, '--', ...files.keys()], (chunk) => {
    chunks.push(chunk);
    bytes += chunk.length;
    return bytes < MAX_LINES_BYTES;
  });
  const output = Buffer.concat(chunks).toString();
  const hits: SearchHit[] = [];
  for (const [, file = '', number, mark, line = ''] of output.matchAll(/([^\0]+)\0(\d+)([:-]?)([^\n]*)\n/gy)) {
    const path = files.get(file) ?? file;
    if (text.countOnly) hits.push({ path, count: Number(number) });
    else hits.push({ path, line: { number: Number(number), text: line.replace(/\r$/, ''), isMatch: mark === ':' } });
    if (hits.length === limit) return hits;
  }
  if (bytes >= MAX_LINES_BYTES) throw new Error('There is too much to page through. Narrow the search.');
  return hits;
}

/** Ripgrep's complaint, with the names that the model knows for what it suggests. */
export function ripgrepError(message: string): Error {
  const reason = message
    .replace(/^rg: /, '')
    .split(/\n+Consider /, 1)[0]
    ?.trim();
  if (message.includes('--multiline')) return new Error(`${reason}\nSet multiline to match across lines.`);
  return new Error(message.includes('regex parse error') ? `${reason}\nEscape it, or set literal.` : reason);
}

/** The program for this host, from the package that npm chose for its platform. It has no install script. */
export const ripgrepPath = async (): Promise<string> => (await import('@vscode/ripgrep')).rgPath;
