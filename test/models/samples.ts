// Short files of a real repository, each with an answer that code can check: its first line.
import { execFileSync } from 'node:child_process';
import { lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Sample {
  path: string;
  text: string;
  firstLine: string;
  /** Its longest other line. An answer that holds this has copied the file, and not picked the line. */
  otherLine: string;
}

/** Keeps a trial within the context and the speed of a small model on a CPU. */
const MAX_FILE_BYTES = 1000;
/** A shorter line could be guessed. */
const MIN_LINE_CHARS = 20;

function trackedFiles(folder: string): string[] {
  try {
    const listing = execFileSync('git', ['-C', folder, 'ls-files', '-z'], { maxBuffer: Infinity, stdio: 'pipe' });
    return listing.toString().split('\0').filter(Boolean);
  } catch (error) {
    throw new Error(`cannot list the files that git tracks in ${folder}: ${error.stderr ?? error.message}`.trim());
  }
}

function sampleOf(folder: string, path: string): Sample[] {
  const stats = lstatSync(join(folder, path), { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size > MAX_FILE_BYTES) return [];
  const text = readFileSync(join(folder, path), 'utf8');
  const [firstLine, ...others] = text.split('\n').map((line) => line.trim());
  const [otherLine = ''] = others.sort((a, b) => b.length - a.length);
  const fits = Math.min(firstLine.length, otherLine.length) >= MIN_LINE_CHARS && !firstLine.includes(otherLine);
  return fits && !text.includes('\0') ? [{ path, text, firstLine, otherLine }] : [];
}

/** The files of each trial, spread evenly over the repository. The same repository always gives the same ones. */
export function drawSamples(folder: string, trials: number, files: number): Sample[][] {
  // Hidden files are where secrets tend to be, and an upper-case AGENTS.md or the like would enter the system prompt.
  const paths = trackedFiles(folder).filter((path) => !/(^|\/)\.|^[A-Z]+\.md$/.test(path));
  const usable = paths.flatMap((path) => sampleOf(folder, path));
  const pool = [...new Map(usable.map((sample) => [sample.firstLine, sample])).values()];
  if (pool.length < files) {
    throw new Error(`${folder} has ${pool.length} usable text files of up to ${MAX_FILE_BYTES} bytes, not ${files}`);
  }
  const stride = Math.floor(pool.length / files);
  return Array.from({ length: trials }, (_, trial) =>
    Array.from({ length: files }, (_, file) => pool[(trial + file * stride) % pool.length]),
  );
}

/** Whether an answer gives the file's first line, whatever its spacing and punctuation. */
export function isRight(answer: string | undefined, { firstLine, otherLine }: Sample): boolean {
  const letters = (text: string) => text.replace(/[^\p{L}\p{N}]/gu, '') || text;
  const holds = (line: string) => letters(answer ?? '').includes(letters(line));
  return holds(firstLine) && !holds(otherLine);
}
