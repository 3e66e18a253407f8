// The `grep` tool against bare ripgrep, on a small folder and on one ten times as large.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { localMachine } from '@brood/machines';
import { rgPath } from '@vscode/ripgrep';
import { median, msOf, report } from './measure.ts';

const ROUNDS = 9;
const { signal } = new AbortController();
const PATTERNS = { 'in one file': 'item7x0\\b', 'in every file': 'export const' };

for (const files of [3000, 30_000]) {
  const root = mkdtempSync(join(tmpdir(), 'brood-bench-'));
  for (let file = 0; file < files; file++) {
    const folder = join(root, `${Math.floor(file / 500)}/${Math.floor(file / 10)}`);
    mkdirSync(folder, { recursive: true });
    const lines = Array.from({ length: 50 }, (_, line) => `export const item${file}x${line} = ${line};\n`);
    writeFileSync(join(folder, `${file}.ts`), lines.join(''));
  }
  const machine = localMachine({ root, sandbox: { network: false } });
  for (const [matches, pattern] of Object.entries(PATTERNS)) {
    const [tool, bare] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      tool.push(await msOf(() => machine.search({ path: '.', text: { pattern }, limit: 100, signal })));
      bare.push(await msOf(() => promisify(execFile)(rgPath, ['-l', pattern, '.'], { cwd: root, maxBuffer: 1e8 })));
    }
    report({ files, matches, toolMs: median(tool), ripgrepMs: median(bare), ratio: median(tool) / median(bare) });
  }
  await machine.close();
  rmSync(root, { recursive: true });
}
