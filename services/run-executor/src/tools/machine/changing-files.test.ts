import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { localMachine } from '@brood/machines';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { setUp } from './testing/workspace.ts';

describe('edit', () => {
  test('keeps a BOM, line endings and bytes that are not UTF-8', async () => {
    const saved = (middle) => Buffer.concat([Buffer.from(`\uFEFF${middle}`), Buffer.from([0xe9, 0xff])]);
    const { edit, file } = setUp(saved('один\r\ntwo\r\nthree\nfour\n'));
    await edit(['three', '3\n$&'], ['один\ntwo', 'uno\nдва\n2'], ['four', '']);
    expect(readFileSync(file)).toEqual(saved('uno\r\nдва\r\n2\r\n3\n$&\n\n'));
  });

  test('does to a CRLF file what it does to the same file with LF', async () => {
    const { edit, file } = setUp();
    const piece = fc.string({ unit: fc.constantFrom('a', 'é', '\n'), maxLength: 5 });
    const crlf = (text) => text.replaceAll('\n', '\r\n');
    const property = fc.asyncProperty(
      piece,
      piece,
      piece,
      piece,
      piece,
      async (before, left, right, after, newText) => {
        const oldText = `${left}X${right}`;
        writeFileSync(file, crlf(`\n${before}${oldText}${after}Y`));
        await edit(['Y', newText], [oldText, newText]);
        expect(readFileSync(file, 'utf8')).toBe(crlf(`\n${before}${newText}${after}${newText}`));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  test.for([
    ['absent', 'edits[1].oldText was not found'],
    ['aa', 'more than once, first at lines 2 and 2'],
    ['ne\n', 'edits[1].oldText overlaps edits[0].oldText'],
    ['', 'is empty'],
  ])('changes nothing when one oldText is %j', async ([oldText, reason]) => {
    const { edit, file } = setUp('one\naaa\n');
    await expect(edit(['one', '1'], [oldText, 'x'])).rejects.toThrow(reason);
    expect(readFileSync(file, 'utf8')).toBe('one\naaa\n');
  });

  test('loses nothing when many turns edit one file at once', async () => {
    const marks = Array.from({ length: 40 }, (_, n) => `<${n}>`);
    const { call, root, file } = setUp(marks.join(''));
    const edits = marks.map((oldText) => ({ path: 'f', edits: [{ oldText, newText: '.' }] }));
    await Promise.all(edits.map((args) => call('edit', args, localMachine({ root, sandbox: false }))));
    expect(readFileSync(file, 'utf8')).toBe('.'.repeat(40));
  });
});

const utf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');
const latin1 = (text) => Buffer.from(text, 'latin1');

describe.for(['write', 'edit'])('read, then %s with one digit changed', (tool) => {
  test.for([
    ['CRLF and a BOM', (digit) => Buffer.from(`\uFEFFимя\r\nport = ${digit}\r\n\r\nend`)],
    ['mixed endings', (digit) => Buffer.from(`a\n\r\n\nport = ${digit}\r\nb\r\r\nc\rd\n\r\n`)],
    ['UTF-16LE', (digit) => utf16(`名 😀\r\nport = ${digit}\r\n`)],
    ['UTF-16BE', (digit) => utf16(`名 😀\nport = ${digit}\n`).swap16()],
    ['Latin-1', (digit) => latin1(`café\r\nnaïve = ${digit} °C\r\n`)],
    ['Shift JIS', (digit) => latin1(`\x93\xfa\x96\x7b\x8c\xea ${digit} \x83\x5c\n`)],
    ['a BOM in the middle', (digit) => Buffer.from(`a\n\uFEFF${digit}\n`)],
  ])('changes only that digit in a file with %s', async ([, saved]) => {
    const { call, edit, file } = setUp(saved(1));
    const shown = (await call('read', { path: 'f' })).replace(/^\[f is not UTF-8.*\n/, '');
    const content = shown.replace('1', '2');
    await (tool === 'write' ? call('write', { path: 'f', content }) : edit([shown, content]));
    expect(readFileSync(file)).toEqual(saved(2));
  });
});

describe('write', () => {
  test('puts back any bytes as they were, around a line that it adds', async () => {
    const { call, file } = setUp();
    const pieces = ['a', '\n', '\r\n', '\r', '\xe9', '\xc3\xa9', '\xf0\x9f\x98\x80', '\xed\xb2\x80', '\xef\xbf\xbd'];
    const property = fc.asyncProperty(fc.string({ unit: fc.constantFrom(...pieces) }), async (body) => {
      writeFileSync(file, latin1(`first\r\n${body}`));
      const shown = (await call('read', { path: 'f' })).replace(/^\[f is not UTF-8.*\n/, '');
      await call('write', { path: 'f', content: `new\n${shown}` });
      expect(readFileSync(file, 'latin1')).toBe(`new\r\nfirst\r\n${body}`);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });

  test.for([
    ['café\nx\n', 'only ASCII can be added'],
    ['caf\uFFFD\nx\ncaf\uFFFD\n', 'cannot be added or moved'],
  ])('refuses %j for a Latin-1 file', async ([content, reason]) => {
    const { call, file } = setUp(latin1('café\nx\n'));
    await expect(call('write', { path: 'f', content })).rejects.toThrow(reason);
    expect(readFileSync(file, 'latin1')).toBe('café\nx\n');
  });

  test('drops no line that the model has not read as it is now', async () => {
    const { call, edit, file } = setUp('one\ntwo\nthree\n');
    const write = (content) => call('write', { path: './f', content });
    await call('read', { path: 'f', limit: 2 });
    await expect(write('1\ntwo\n')).rejects.toThrow('would lose line 3');
    await call('read', { path: 'f', offset: 3 });
    await edit(['w', 'o']);
    await write('1\n');
    appendFileSync(file, 'by a sibling\n');
    await expect(write('2\n')).rejects.toThrow('would lose line 2');
    expect(readFileSync(file, 'utf8')).toBe('1\nby a sibling\n');
  });

  test.for([
    ['a line that read cuts', `${'x'.repeat(60_000)}\n`, `y${'x'.repeat(49_999)}\n`],
    ['what follows the first page', `${'x\n'.repeat(30_000)}last\n`, 'x\n'],
    ['a secret that another tool hid', 'key = hunter2hunter2\n', 'key = [redacted]\n'],
    ['a binary file', '\0\u0001', 'text'],
  ])('keeps %s, until the file is emptied', async ([, before, content]) => {
    const { call, file } = setUp(before);
    await expect(call('write', { path: 'f', content })).rejects.toThrow('write empty content first');
    expect(readFileSync(file, 'utf8')).toBe(before);
    await call('write', { path: 'f', content: '' });
    await call('write', { path: 'f', content });
    expect(readFileSync(file, 'utf8')).toBe(content);
  });
});
