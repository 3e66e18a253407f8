import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { OWN_COMMAND } from '../own-command.ts';
import { printable } from '../terminal/text.ts';
import type { ChatContext } from './context.ts';

/** Runs another `brood` command on the same Brood, and returns all that it prints, made printable. */
export async function runBrood({ flags }: ChatContext, ...words: string[]): Promise<{ ok: boolean; output: string }> {
  const [program = '', ...start] = OWN_COMMAND;
  // Detached, so that closing the terminal does not end a merge or an undo halfway.
  const child = spawn(program, [...start, ...words], {
    env: { ...process.env, BROOD_URL: flags.url, BROOD_DATA_DIR: flags.data },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { ok: code === 0, output: printable(stdout + stderr.replace(/^brood: /m, '')).trimEnd() };
}
