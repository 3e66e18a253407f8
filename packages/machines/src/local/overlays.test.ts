import { mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { noSandbox, open, SECRET, scratch } from '../../test/fixture.ts';
import { changesIn, layersOf, manifestIn } from './layers.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

/** A worktree whose `app/deps` is an overlay of the source's. Each `turn` is a new machine. */
function worktree() {
  const { base, root, outside } = scratch({ 'app/deps/.keep': '', '../source/deps/a': 'a', '../source/.env': SECRET });
  const [layers, source] = [layersOf(root), join(base, 'source/deps')];
  mkdirSync(changesIn(layers, 0), { recursive: true });
  writeFileSync(manifestIn(layers), JSON.stringify({ overlays: [{ path: 'app/deps', source }] }));
  return { base, root, outside, layers, source, turn: () => open({ root, isWorktree: true }) };
}

test('file operations and commands share an overlay, which lasts and leads nowhere else', async () => {
  const { base, outside, layers, source, turn } = worktree();
  const { machine, sh, read } = turn();
  await machine.updateFile('app/deps/a', (old) => Buffer.from(`${old}b`));
  await machine.writeFile('app/deps/new/c', 'c');
  const links = `ln -s ${outside} out; ln -s ../../../source/.env up; ln -s ../../tmp near; ln -s loop/loop loop`;
  expect(await sh(`cd app/deps; cat a new/c; ${links}; grep -Rs secret ${base} /dev/shm`)).toBe('abc');

  for (const path of ['out/secret', 'up']) await expect(read(`app/deps/${path}`)).rejects.toThrow('leads outside');
  await expect(machine.writeFile('app/deps/out/new', '')).rejects.toThrow('leads outside');
  await expect(read('app/deps/loop')).rejects.toThrow('too many symbolic links');
  await machine.writeFile('app/deps/near/file', 'in the checkout');
  expect(await sh('cat tmp/file; cd app/deps; rm -r a out up near loop')).toBe('in the checkout');
  await machine.close();

  expect(await Array.fromAsync(turn().machine.listFolder('app/deps'))).toEqual([{ name: 'new', kind: 'folder' }]);
  expect([readdirSync(source), readFileSync(join(source, 'a'), 'utf8')]).toEqual([['a'], 'a']);
  // The second turn's, which is still open.
  expect(readdirSync(layers).filter((name) => name.startsWith('work'))).toHaveLength(1);
});

test('a search looks into an overlay when it is asked to', async () => {
  const { root, turn } = worktree();
  writeFileSync(join(root, '.gitignore'), 'deps');
  const find = (more) =>
    turn().machine.search({ path: '.', text: { pattern: '^a$' }, limit: 9, signal: AbortSignal.any([]), ...more });
  expect(await find({})).toEqual([]);
  for (const more of [{ path: 'app/deps' }, { includeIgnored: true }]) {
    expect(await find(more)).toMatchObject([{ path: 'app/deps/a', line: { text: 'a' } }]);
  }
});

test('a link in place of either end of an overlay is not followed', async () => {
  const { outside, source, turn } = worktree();
  const { machine, sh } = turn();
  await sh('mv app moved; mkdir app; ln -s /usr/bin app/deps');
  expect(await sh('test -e /usr/bin/a || echo intact')).toBe('intact\n');
  await sh('rm app/deps');
  await machine.close();

  renameSync(source, `${source}.old`);
  symlinkSync(outside, source);
  expect(await turn().sh('cat app/deps/secret')).toContain('No such file');
});
