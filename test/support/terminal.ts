// A real terminal: tmux gives a command a pseudo-terminal, and says what a person would see on it.
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

/** Catches a hang. */
const TIMEOUT_MS = 30_000;
const POLL_MS = 10;

/** Runs `command` with no environment but the given one. When it has ended, the terminal shows `[exit CODE]`. */
export async function openTerminal(command: string[], { cwd, env = {}, columns = 80, rows = 24 }) {
  const folder = await mkdtemp(join(tmpdir(), 'brood-terminal-'));
  const options = { cwd, env: { PATH: process.env.PATH, LANG: 'C.UTF-8', ...env } };
  const tmux = async (...words) =>
    (await promisify(execFile)('tmux', ['-u', '-f', '/dev/null', '-S', join(folder, 'socket'), ...words], options))
      .stdout;
  const script = '"$@"; echo "[exit $?]"; exec cat';
  await tmux('new-session', '-d', '-x', `${columns}`, '-y', `${rows}`, 'sh', '-c', script, 'sh', ...command);

  /** With what has scrolled off. `-e` adds the styles. */
  const text = (...flags) => tmux('capture-pane', '-p', '-S', '-', ...flags);
  async function until(holds, wanted) {
    for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(POLL_MS)) {
      const shown = await text();
      if (holds(shown)) return shown;
      if (Date.now() > deadline) throw new Error(`Waited for ${wanted}, but the terminal shows:\n${shown}`);
    }
  }
  const has = (shown, wanted) => (typeof wanted === 'string' ? shown.includes(wanted) : wanted.test(shown));
  /** Keys by tmux's names, such as `Enter` and `C-o`. */
  const press = (...keys) => tmux('send-keys', ...keys);
  const type = (words) => press('-l', words);

  return {
    text,
    press,
    type,
    /** Resolves to all the text, once it has this. */
    shows: (wanted) => until((shown) => has(shown, wanted), wanted),
    hides: (unwanted) => until((shown) => !has(shown, unwanted), `${unwanted} to go`),
    async enter(words) {
      await type(words);
      await press('Enter');
    },
    async paste(words) {
      await tmux('set-buffer', words);
      await tmux('paste-buffer', '-p');
    },
    resize: (width, height) => tmux('resize-window', '-x', `${width}`, '-y', `${height}`),
    title: async () => (await tmux('display-message', '-p', '#{pane_title}')).trim(),
    async close() {
      await tmux('kill-server');
      await rm(folder, { recursive: true });
    },
  };
}
