// A PDF can make its parser loop or fill memory, so it is parsed in a process of its own, which holds no secret.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const PROGRAM = fileURLToPath(new URL('./pdf-text.js', import.meta.url));
const TIMEOUT_SECONDS = 30;
/** The text of some thousands of pages. */
const MAX_OUTPUT_BYTES = 16 * 1024 * 1024;
/** Bounds buffers as well as the heap, on Linux. The limit on CPU time ends it even if this process has died. */
const LIMITED = `ulimit -d ${1024 * 1024}; ulimit -t ${2 * TIMEOUT_SECONDS}; ulimit -c 0; exec "$@"`;

/** `text` has a heading for each page, and is empty if no page has text. */
export async function readPdf(bytes: Buffer): Promise<{ pages: number; text: string }> {
  const options = { env: {}, timeout: TIMEOUT_SECONDS * 1000, maxBuffer: MAX_OUTPUT_BYTES };
  const running = promisify(execFile)('/bin/sh', ['-c', LIMITED, 'sh', process.execPath, PROGRAM], options);
  // If it ends before it has read everything, its exit says why.
  running.child.stdin?.on('error', () => {}).end(bytes);
  const { stdout } = await running.catch((cause) => {
    throw new Error('is a PDF that takes too much time or memory to read', { cause });
  });
  // The parser may print before the answer.
  const answer: { pages: string[] } | { error: string } = JSON.parse(stdout.slice(stdout.lastIndexOf('\n') + 1));
  if ('error' in answer) throw new Error(`is a PDF that cannot be read (${answer.error})`);
  const pages = answer.pages.map((page) => page.replaceAll('\0', '').trim().toWellFormed());
  const text = pages.some(Boolean) ? pages.map((page, index) => `[Page ${index + 1}]\n${page}\n`).join('') : '';
  return { pages: pages.length, text };
}
