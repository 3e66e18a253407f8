import { chmodSync, mkdirSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { machineTools } from './index.ts';
import { setUp } from './testing/workspace.ts';

test('schemas use only what every provider loads', () => {
  for (const { parameters } of machineTools) {
    expect(JSON.stringify(z.toJSONSchema(parameters))).not.toMatch(
      /"(anyOf|oneOf|allOf|pattern|\$ref|(min|max)\w+)":(?!\{"type")/,
    );
  }
});

describe('read', () => {
  test('shows a file with a BOM and CRLF as a clean one, by lines', async () => {
    const { call } = setUp('\uFEFFone\r\nдва\r\nthree');
    expect(await call('read', { path: 'f' })).toBe('one\nдва\nthree');
    expect(await call('read', { path: 'f', offset: 2, limit: 1 })).toBe('два\n[Lines 2-2. Read on with offset=3.]');
    expect(await call('read', { path: 'f', offset: 3, limit: 1 })).toBe('three');
    await expect(call('read', { path: 'f', offset: 4 })).rejects.toThrow('the file has 3 line(s)');
    expect(await call('read', { path: 'f', offset: 0, limit: 1 })).toBe('one\n[Lines 1-1. Read on with offset=2.]');
    await expect(call('read', { path: 'f', offset: -1 })).rejects.toThrow('0 or more');
  });

  test('gives the whole of a long file to one who follows its hints', async () => {
    const content = Array.from({ length: 30_000 }, (_, n) => `строка ${n}\n`).join('');
    const { call } = setUp(content);
    let gathered = '';
    for (let offset = 1; offset; ) {
      const [page, next] = (await call('read', { path: 'f', offset })).split(/\[Lines .*offset=(\d+)\.\]/);
      expect(page.length).toBeLessThanOrEqual(50_000);
      gathered += page;
      offset = Number(next);
    }
    expect(gathered).toBe(content);
  });

  test('cuts a huge line, and reads only what it needs of a huge file', async () => {
    const { call, file, edit } = setUp(`${'x'.repeat(3_000_000)}\nnext\n`);
    truncateSync(file, 5 * 1024 ** 3);
    expect(await call('read', { path: 'f' })).toMatch(/^x{50000}\n\[Line 1 is cut.*offset=2\.\]$/);
    expect(await call('read', { path: 'f', offset: 2 })).toBe('next\n[Lines 2-2. Read on with offset=3.]');
    await expect(call('read', { path: 'f', offset: 3 })).rejects.toThrow('binary');
    await expect(edit(['next', ''])).rejects.toThrow('over the limit');
  });
});

test('write takes empty content, and keeps the mode', async () => {
  const { call, file } = setUp('old');
  chmodSync(file, 0o750);
  await call('write', { path: 'f', content: '' });
  expect(await call('read', { path: 'f' })).toBe('[empty file]');
  expect(statSync(file).mode & 0o777).toBe(0o750);
});

test('ls sorts and marks entries, and says when it shows only the first', async () => {
  const { call, root } = setUp();
  mkdirSync(join(root, 'big'));
  writeFileSync(join(root, 'a\nb'), '');
  expect(await call('ls', {})).toBe('"a\\nb"\nbig/\nf');
  expect(await call('ls', { path: 'big' })).toBe('[empty folder]');
  for (let n = 10_000; n < 14_500; n++) writeFileSync(join(root, 'big', `${n}`), '');
  expect(await call('ls', { path: 'big' })).toMatch(/^10000\n.*\n11999\n\[The first 2000 of 4500 entries/s);
});

describe('exec', () => {
  test('returns output and the exit code, keeping both ends of long output', async () => {
    const { call } = setUp();
    expect(await call('exec', { command: 'printf no; exit 2' })).toBe('no\n[exit code 2]');
    const long = await call('exec', { command: 'seq 999999' });
    expect(long).toMatch(/^1\n2\n.*\[6838888 characters cut.*\n999999\n\[exit code 0\]$/s);
    expect(long.length).toBeLessThan(50_200);
  });

  test('returns what a terminal would show of a progress bar', async () => {
    const bar = String.raw`for n in $(seq 1500); do printf '\r\033[K\033[32m%s/1500\033[0m' $n; done; echo; echo done`;
    expect(await setUp().call('exec', { command: bar })).toBe('1500/1500\ndone\n[exit code 0]');
  });

  test('stops a command that prints for ever', async () => {
    const failure = await setUp().call('exec', { command: 'yes', timeoutSeconds: 0.3 }).catch(String);
    expect(failure).toContain('[timed out, and was killed] The limit was 0.3 s');
    expect(failure.length).toBeLessThan(50_300);
  });
});

describe('process', () => {
  test('feeds a background command, which counts as uncollected until its end is read', async () => {
    const { call, machine, background } = setUp();
    const sessionId = await background('tr a-z A-Z');
    expect(await call('process', { action: 'poll', sessionId, waitSeconds: 0 })).toBe('[running]');
    await call('process', { action: 'write', sessionId, data: 'hello\n', eof: true });
    await machine.backgroundProcesses()[0].ended;
    expect(await call('process', { action: 'list' })).toBe(`${sessionId} [exit code 0] "tr a-z A-Z"`);
    await expect(call('process', { action: 'write', sessionId, data: 'x' })).rejects.toThrow('has ended');
    expect(machine.backgroundProcesses()).toHaveLength(1);
    expect(await call('process', { action: 'poll', sessionId })).toBe('HELLO\n[exit code 0]');
    expect(machine.backgroundProcesses()).toEqual([]);
    await expect(call('process', { action: 'poll', sessionId })).rejects.toThrow('No process has that sessionId');
  });

  test('bounds the number of processes and their unread input', async () => {
    const { call, background } = setUp();
    const starts = await Promise.allSettled(Array.from({ length: 17 }, () => background('sleep 60')));
    expect(starts.flatMap(({ reason }) => reason?.message ?? [])).toEqual([expect.stringContaining('the limit')]);
    const sessionId = starts.find(({ value }) => value).value;
    await expect(call('process', { action: 'write', sessionId, data: 'x'.repeat(2e6) })).rejects.toThrow(
      'unread input',
    );
    expect(await call('process', { action: 'kill', sessionId })).toMatch(/\[killed\]$/);
    await expect(background('true')).resolves.toMatch(/^p/);
  });

  test('a waiting poll ends with its turn', async () => {
    const { call, controller, background } = setUp();
    const poll = call('process', { action: 'poll', sessionId: await background('sleep 60'), waitSeconds: 300 });
    controller.abort();
    await expect(poll).rejects.toThrow('aborted');
  });
});

test('read says when a file is not UTF-8', async () => {
  const { call } = setUp(Buffer.from('café\n', 'latin1'));
  expect(await call('read', { path: 'f' })).toMatch(/^\[f is not UTF-8: .*\]\ncaf\uFFFD\n$/);
});
