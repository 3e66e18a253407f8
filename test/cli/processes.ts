import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { ADMIN_TOKEN, BROOD_BIN } from '../support/world.ts';

/** A program with no environment but the given one. `output` grows as it writes. With `input: null`, stdin stays open. */
export function startProgram(program, args, { cwd, env = {}, input = '' }) {
  const child = spawn(program, args, { cwd, env: { PATH: process.env.PATH, ...env } });
  const output = { stdout: '', stderr: '' };
  for (const name of Object.keys(output)) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  const ended = once(child, 'close').then(([code]) => ({ code, ...output }));
  onTestFinished(async () => {
    child.kill();
    await ended;
  });
  const prints = (text) => expect.poll(() => output.stdout + output.stderr).toContain(text);
  return Object.assign(ended, { child, output, prints });
}

export const startNode = (args, options) => startProgram(process.execPath, args, options);

/** The `brood` command in a world's workspace, with a home and a temporary folder of its own. */
export async function cliIn(world, env = {}) {
  const tmp = join(world.folder, 'tmp');
  await mkdir(tmp, { recursive: true });
  const configFile = join(world.folder, 'brood.json5');
  await writeFile(configFile, JSON.stringify(world.settings));
  const base = {
    HOME: world.folder,
    TMPDIR: tmp,
    BROOD_DATA_DIR: world.dataDir,
    ...(world.api && { BROOD_URL: world.api.url, BROOD_TOKEN: ADMIN_TOKEN }),
    ...env,
  };
  const brood = (args, options = {}) =>
    startNode([BROOD_BIN, ...args], { cwd: world.workspace, ...options, env: { ...base, ...options.env } });
  async function json(args) {
    const { code, stdout, stderr } = await brood([...args, '--json']);
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  }
  return { brood, json, tmp, configFile };
}

/** What a command that fails with one clear line looks like. */
export const failure = (text) => ({
  code: 1,
  stderr: expect.toSatisfy((stderr) => stderr.trim().split('\n').length === 1 && stderr.includes(text), text),
});
