import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { AGENDAS, globalKeys, scriptKeys, treeKeys } from '../../packages/store/src/keys.ts';

test('the scripts spell out no service and no key', () => {
  const files = globSync(join(import.meta.dirname, '../../packages/store/src/lua/*.lua'));
  const code = files.map((file) => readFileSync(file, 'utf8').replace(/--.*/g, '')).join('\n');
  expect(code).toContain('$keys.run');
  expect(code.match(new RegExp(`${AGENDAS.join('|')}|brood|\\bKEYS\\[|'[\\w-]+:'`, 'g'))).toBeNull();
});

test('a name in a script stands for one key', () => {
  const names = [treeKeys, globalKeys, scriptKeys].flatMap(Object.keys);
  expect(names).toEqual([...new Set(names)]);
});
