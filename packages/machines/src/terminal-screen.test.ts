import { expect, test } from 'vitest';
import { OutputBuffer } from './output-buffer.ts';

function shown(pieces) {
  const buffer = new OutputBuffer();
  for (const piece of pieces) buffer.append(piece);
  return buffer.take();
}

const lines = Array.from({ length: 200 }, (_, n) => `line ${n}\n`).join('');

test.for([
  ['colours and CRLF', '\x1b[1;31mred\x1b(B\x1b[m\r\n\x1b[38:5:1mnext\r\n', 'red\nnext\n'],
  ['a carriage return', 'downloading\rdone\n', 'doneloading\n'],
  ['an erased line', '\x1b[?25lworking\x1b[2K\x1b[1Gdone\x1b[?25h', 'done'],
  ['a spinner', 'wait |\b/\b-\bok\x07', 'wait ok'],
  ['several bars', `${lines}a 0%\nb 0%\n${'\x1b[2A\x1b[Ka 99%\n\x1b[Kb 99%\n'.repeat(300)}`, `${lines}a 99%\nb 99%\n`],
  ['an erased status', 'log\nrunning 1\nrunning 2\n\x1b[2F\x1b[Jpassed\n', 'log\npassed\n'],
  ['a cleared screen', 'build 1\nerrors\n\x1b[2J\x1b[3J\x1b[Hbuild 2\n', 'build 2\n'],
  ['a saved cursor', 'n=\x1b71\x1b82\x1b83', 'n=3'],
  ['a title and a link', '\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\', 'link'],
  ['a control string that never ends', '\x1b]broken\nnext\n', 'broken\nnext\n'],
  ['a long line', `${'名'.repeat(9000)}\n\ttab`, `${'名'.repeat(9000)}\n\ttab`],
])('output with %s reads as on a terminal, however it is divided', ([, output, screen]) => {
  expect(shown([output])).toBe(screen);
  expect(shown(output)).toBe(screen);
  expect(shown(output.match(/.{1,1000}/gs))).toBe(screen);
});

test('the cursor cannot be sent far enough to use up memory', () => {
  expect(shown(['\x1b[999999999;999999999Hx']).length).toBeLessThan(3000);
});
