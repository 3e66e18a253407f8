import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { localMachine } from '@brood/machines';
import { expect, test } from 'vitest';
import { sh } from '../../../../../test/support/shell.ts';
import { setUp } from './testing/workspace.ts';

function withFiles(files) {
  const workspace = setUp();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(workspace.root, name)), { recursive: true });
    writeFileSync(join(workspace.root, name), content);
  }
  return workspace;
}

test.for(['a repository', 'a plain folder'])('glob honours .gitignore in %s, whatever the pattern', async (kind) => {
  const { call, root } = withFiles({
    '.gitignore': 'node_modules\n*.gen.ts\n',
    '.github/ci.yml': '',
    'node_modules/x/index.ts': '',
    'src/a.ts': '',
    'src/a.gen.ts': '',
    'src/(auth)/[id]/名.tsx': '',
  });
  if (kind === 'a repository') sh(root, 'git init -q');
  const glob = async (pattern, more) => (await call('glob', { pattern, ...more })).split('\n');
  const page = 'src/(auth)/[id]/名.tsx';
  expect(await glob('**/*')).toEqual(['.github/ci.yml', '.gitignore', 'f', page, 'src/a.ts']);
  expect(await glob('*.{ts,tsx}')).toEqual([page, 'src/a.ts']);
  expect(await glob('./src/*.ts')).toEqual(['src/a.ts']);
  expect(await glob('!*.ts', { path: 'src' })).toEqual([page]);
  expect(await glob('**/(auth)/[id]/*')).toEqual([page]);
  expect(await glob(`${root}/src/a.ts`)).toEqual([`${root}/src/a.ts`]);
  expect(await glob('node_modules/x/**')).toEqual(['node_modules/x/index.ts']);
  expect(await glob('*.gen.ts')).toEqual([expect.stringContaining('unless includeIgnored')]);
  expect(await glob('*.gen.ts', { includeIgnored: true })).toEqual(['src/a.gen.ts']);
});

test('grep shows files as read does, with each of its options', async () => {
  const { call } = withFiles({
    'crlf.txt': '\uFEFFone\r\nNeedle(\r\nthree\r\n',
    'wide.txt': Buffer.from('\uFEFFa needle\r\n', 'utf16le'),
    'min.js': `needle${'x'.repeat(1e6)}`,
    'image.bin': '\0needle',
    '-a\nb': '--needle',
  });
  const grep = (pattern, more) => call('grep', { pattern, ...more });
  expect(await grep('needle$')).toBe('"-a\\nb"\n1:--needle\n\nwide.txt\n1:a needle');
  expect(await grep('--needle', { filesOnly: true })).toBe('"-a\\nb":1');
  expect(await grep('needle(', { literal: true, ignoreCase: true, context: 1 })).toBe(
    'crlf.txt\n1-one\n2:Needle(\n3-three',
  );
  expect(await grep('^one\\nN', { multiline: true, path: 'crlf.txt' })).toBe('crlf.txt\n1:one\n2:Needle(');
  expect(await grep('needle', { glob: '*.js' })).toMatch(/^min.js\n1:needlex{494} \[.*\]$/);
  expect(await grep('needle', { path: 'image.bin' })).toBe('image.bin\n1:[binary]');
  await expect(grep('needle(')).rejects.toThrow(/unclosed group\nEscape it, or set literal\.$/);
  await expect(grep('a\\nb')).rejects.toThrow('Set multiline');
  await expect(grep('a', { path: 'gone' })).rejects.toThrow('gone: no such file or directory');
});

test('pages are bounded, and together hold every match once', async () => {
  const names = Array.from({ length: 300 }, (_, n) => `${1000 + n}`);
  const { call } = withFiles(Object.fromEntries(names.map((name) => [name, `hit ${name} ${'.'.repeat(400)}`])));
  const gathered = [];
  for (let offset = 0; offset >= 0; ) {
    const page = await call('grep', { pattern: 'hit', offset });
    expect(page.length).toBeLessThan(50_100);
    gathered.push(...page.match(/(?<=hit )\d+/g));
    offset = Number(/offset=(\d+)/.exec(page)?.[1] ?? -1);
  }
  expect(gathered).toEqual(names);
});

test('a search finds only what read may read, and needs no commands', async () => {
  const { call, root: outer } = withFiles({
    '.gitignore': '*\n',
    '.git/HEAD': '',
    'outside/secret': 'token',
    'data/guest/.env': 'token',
    'data/guest/private [1]/key': 'token',
    'data/guest/open': 'token',
    'data/attached/file': 'token',
  });
  const root = join(outer, 'data/guest');
  for (const [name, to] of Object.entries({ folder: '../../outside', file: '../../outside/secret', env: '.env' })) {
    symlinkSync(to, join(root, name));
  }
  const hidden = ['..', '.env', 'private [1]'];
  const machine = localMachine({ root, hidden, readable: ['../attached'], readOnly: true, sandbox: false });
  const grep = (more) => call('grep', { pattern: 'token', filesOnly: true, ...more }, machine);
  expect(await grep({})).toBe('open:1');
  expect(await grep({ includeIgnored: true, glob: '**' })).toBe('open:1');
  expect(await call('glob', { pattern: '*', includeIgnored: true }, machine)).toBe('open');
  expect(await grep({ path: '../attached' })).toBe('../attached/file:1');
  for (const path of ['folder', 'file', '..', outer]) await expect(grep({ path })).rejects.toThrow('leads outside');
  for (const path of ['.env', 'env', 'private [1]']) await expect(grep({ path })).rejects.toThrow('off limits');
  await expect(grep({ glob: '../../outside/*' })).rejects.toThrow('leads outside');
});
