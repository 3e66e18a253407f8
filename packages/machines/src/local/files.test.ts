import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, linkSync, lstatSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { open, SECRET, scratch } from '../../test/fixture.ts';

const host = process.platform;

// The way that macOS takes uses nothing that Linux lacks, so Linux tests both.
describe.each([...new Set([host, 'darwin'])])('file operations as on %s', (platform) => {
  beforeAll(() => void Object.defineProperty(process, 'platform', { value: platform }));
  afterAll(() => void Object.defineProperty(process, 'platform', { value: host }));

  test('a write makes its parents and leaves nothing else behind', async () => {
    const { root } = scratch();
    const { machine, read } = open({ root });
    await Promise.all([machine.writeFile('a/b/1', 'один'), machine.writeFile(join(root, 'a/b/2'), '')]);
    expect(await read('a/b/1')).toBe('один');
    expect(readdirSync(join(root, 'a/b'))).toEqual(['1', '2']);
  });

  test('no path or link leads outside, or tells what is there', async () => {
    const { root, outside } = scratch({ '../root-sibling/secret': SECRET });
    symlinkSync(join(outside, 'secret'), join(root, 'file'));
    symlinkSync('../outside', join(root, 'folder'));
    symlinkSync(join(outside, 'new'), join(root, 'dangling'));
    const { machine, read } = open({ root, sandbox: false });
    const links = ['file', 'folder/secret', 'folder/new/deep', 'folder/secret/x', 'dangling', 'dangling/x'];
    for (const path of [...links, '../outside/secret', '../root-sibling/secret', join(outside, 'absent')]) {
      const refusal = `${path}: leads outside the working folder`;
      await expect(read(path)).rejects.toThrow(refusal);
      await expect(machine.writeFile(path, 'x')).rejects.toThrow(refusal);
      await expect(Array.fromAsync(machine.listFolder(path))).rejects.toThrow(refusal);
    }
    expect(readdirSync(outside)).toEqual(['secret']);
  });

  test('links that stay inside are followed and kept, root included', async () => {
    const { base, root } = scratch();
    symlinkSync('root', join(base, 'alias'));
    symlinkSync('new/file', join(root, 'link'));
    const { machine, read } = open({ root: join(base, 'alias') });
    await machine.writeFile('link', 'x');
    expect(await read('new/file')).toBe('x');
    expect(lstatSync(join(root, 'link')).isSymbolicLink()).toBe(true);
  });

  test('a write does not pass through a hard link', async () => {
    const { root, outside } = scratch();
    linkSync(join(outside, 'secret'), join(root, 'shared'));
    await open({ root }).machine.writeFile('shared', 'x');
    expect(readFileSync(join(outside, 'secret'), 'utf8')).toBe(SECRET);
  });

  test('hidden paths are out of reach, whether or not they exist', async () => {
    const { root } = scratch({ '.env': SECRET, 'data/db': SECRET, 'data/staged/a': 'attached' });
    symlinkSync('.env', join(root, 'link'));
    const hidden = ['.env', 'data', 'absent.json'].map((name) => join(root, name));
    const { machine, read } = open({ root, hidden, readable: [join(root, 'data/staged')] });
    for (const path of ['.env', 'link', 'data/db', 'data/new', 'absent.json']) {
      await expect(read(path)).rejects.toThrow('off limits');
      await expect(machine.writeFile(path, 'x')).rejects.toThrow('off limits');
    }
    expect(await Array.fromAsync(machine.listFolder('.'))).toEqual([{ name: 'link', kind: 'link' }]);
    expect(await read('data/staged/a')).toBe('attached');
  });

  test('extra folders have the access they were given, inside a hidden folder too', async () => {
    const { base, root, outside } = scratch({ '../in/a': 'a', '../out/b': 'b' });
    symlinkSync(outside, join(root, 'planted'));
    const readable = [join(base, 'in'), join(root, 'planted')];
    const options = { root, hidden: [base], readable, writable: [join(base, 'out')] };
    const { machine, read } = open(options);
    await machine.writeFile('../out/b', await read('../in/a'));
    expect(await read('../out/b')).toBe('a');
    await expect(machine.writeFile('../in/a', '')).rejects.toThrow('read-only');
    await expect(read('planted/secret')).rejects.toThrow('outside');
    for (const path of ['x', '../out/b']) {
      await expect(open({ ...options, readOnly: true }).machine.writeFile(path, '')).rejects.toThrow('read-only');
    }
  });

  test("git's own files can be read but not written", async () => {
    const { root } = scratch({ '.git/config': 'kept' });
    symlinkSync('.git', join(root, 'link'));
    const { machine, read } = open({ root });
    for (const path of ['.git/config', '.git/hooks/pre-commit', 'link/config', '.GIT/config', 'sub/.git']) {
      await expect(machine.writeFile(path, 'x')).rejects.toThrow("git's own files");
    }
    await machine.writeFile('.github/x.git', await read('.git/config'));
    expect(await read('.github/x.git')).toBe('kept');
    expect(existsSync(join(root, 'sub'))).toBe(false);
  });

  test('what is not a regular file is refused by name, without waiting', async () => {
    const { root } = scratch({ 'folder/file': '' });
    execFileSync('mkfifo', [join(root, 'fifo')]);
    symlinkSync('loop', join(root, 'loop'));
    const { machine, read } = open({ root });
    for (const [path, reason] of Object.entries({
      fifo: 'not a regular file',
      folder: 'a folder, not a file',
      'folder/file/x': 'not a directory',
      loop: /symbolic links|not a regular file/,
      'a\0b': 'NUL',
      '~/x': '~ is not expanded',
      ['x/'.repeat(3000).concat('x')]: 'at most 4096',
    })) {
      await expect(read(path)).rejects.toThrow(reason);
      await expect(machine.writeFile(path, 'x')).rejects.toThrow(reason);
    }
    await expect(Array.fromAsync(machine.listFolder('fifo'))).rejects.toThrow('fifo: not a directory');
    await expect(read('absent')).rejects.toThrow('absent: no such file or directory');
  });
});

test.runIf(host === 'linux')(
  'a folder swapped for a link during calls diverts none of them',
  async () => {
    const { root, outside } = scratch({ 'real/secret': 'harmless' });
    symlinkSync(outside, join(root, 'link'));
    const swap = `while (process.ppid === ${process.pid}) for (const name of ['real', 'link']) {
    try { fs.renameSync(name, 'door'); } catch { fs.renameSync('door', 'made' + Math.random()); continue; }
    fs.renameSync('door', name);
  }`;
    const swapper = spawn(process.execPath, ['-e', swap], { cwd: root });
    const { machine, read } = open({ root });
    const seen = { inside: 0, refused: 0 };
    try {
      while (seen.inside < 100 || seen.refused < 100) {
        const result = await read('door/secret').catch((error) => error.message);
        expect(result).not.toBe(SECRET);
        if (result === 'harmless') seen.inside++;
        if (result.includes('outside')) seen.refused++;
        await machine.writeFile('door/written', 'x').catch(() => {});
        expect(swapper.exitCode).toBe(null);
      }
    } finally {
      if (swapper.kill()) await once(swapper, 'exit');
    }
    expect(readdirSync(outside)).toEqual(['secret']);
  },
  30_000,
);
