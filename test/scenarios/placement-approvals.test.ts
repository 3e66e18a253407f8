import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pending } from '../support/approvals.ts';
import { tool } from '../support/model.ts';
import { noCloud, PLACED, startPlacing } from '../support/placement.ts';
import { startWorld } from '../support/world.ts';

const write = (path) => tool('write', { path, content: 'x' });
const askedPaths = async (api, count) => (await pending(api, count)).map(({ args }) => args.path);

test.skipIf(noCloud)(
  'on a placed machine, a path rule starts at the top of the checkout, and follows links',
  async () => {
    const ask = [{ tool: ['write', 'read'], path: ['api/config', '/etc/secret'] }];
    const { api, model, workspace, inRepository } = await startPlacing({ config: { tools: { ask } } });
    inRepository('mkdir -p api/config; echo a > api/config/a; ln -s config api/link; git add .; git commit -qm api');
    await api.spawn('task', { ...PLACED, cwd: join(workspace, 'api') });
    const paths = ['config/new/b', 'link/a', '../api/config/a'];
    (await model.next('task')).reply(write('harmless'), ...paths.map(write), tool('grep', { pattern: 'a' }));
    expect(await askedPaths(api, 4)).toEqual([...paths, undefined]);
  },
);

test('in a repository outside the workspace, a path rule starts at the top of that repository', async () => {
  const { api, model, folder } = await startWorld({ config: { tools: { ask: [{ tool: 'write', path: 'src' }] } } });
  const cwd = join(folder, 'src/shop');
  mkdirSync(join(cwd, '.git'), { recursive: true });
  await api.start('task', { cwd });
  (await model.next('task')).reply(write('README.md'), write('src/a.ts'));
  expect(await askedPaths(api, 1)).toEqual(['src/a.ts']);
});
