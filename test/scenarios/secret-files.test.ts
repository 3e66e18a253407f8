import { readdirSync } from 'node:fs';
import { writtenSecretsFolder } from '@brood/service';
import { expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { sweepDataFolder } from '../../services/run-executor/src/sweep.ts';
import { tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { obeyCommands, repositoryAt, runIn, sh, worktreePath } from './projects-support.ts';

test.skipIf(noSandbox)('secret files reach no run, checkpoint or worktree, unless they are named', async () => {
  const config = {
    agents: { defaults: { sandbox: { allowSecretFiles: ['.env.test'] } } },
    worktrees: { setupSecretFiles: ['.npmrc'] },
  };
  const world = await startWorld({ config });
  const { api, brood, model, workspace, dataDir } = world;
  repositoryAt(
    workspace,
    "mkdir api; echo KEY= > api/.env; printf '.env.*\n.npmrc\n' > .worktreeinclude; cp .worktreeinclude .gitignore",
  );
  sh(
    workspace,
    `echo KEY=hush | tee api/.env .env.local > api/prod.env; echo _authToken=hush > .npmrc
    echo named > .env.test; echo draft > draft.txt`,
  );
  await api.ok('POST', '/v1/projects', { id: 'app', path: workspace, setup: 'grep -c hush .npmrc > installed' });
  obeyCommands(model);
  const look = 'grep -rs hus[h] .; git log --all -p --format= | grep hus[h]; cat .env.test';

  expect((await runIn(api, `${look}; echo own > .env`, { worktree: false })).result).toBe('named');
  expect(sh(workspace, 'git show $(git for-each-ref --format="%(refname)" refs/brood/checkpoints):draft.txt')).toBe(
    'draft',
  );

  const { result, worktree } = await runIn(api, `${look}; cat installed draft.txt api/.env`, {
    projectId: 'app',
    worktreeCarryChanges: true,
  });
  expect(result).toBe('named\n1\ndraft\nKEY=');
  expect(worktree.note).toMatch(/sandbox.allowSecretFiles does not name: .env.local\.$/);
  expect(readdirSync(worktree.path)).not.toContain('.npmrc');

  // What a person puts into the worktree is not the child's work, and what the child writes is.
  const { runId, childSessionKey: sessionKey } = await api.spawn('Work', { worktree: true });
  const call = await model.next('Work');
  const { path, branch } = (await api.ok('GET', '/v1/worktrees')).worktrees.find(
    (one) => one.sessionKey === sessionKey,
  );
  sh(path, 'echo KEY=hush | tee api/.env > mine.env');
  // A file that appears as a command starts would count as the command's, so it is looked at first.
  call.reply(...['mine.env', 'api/.env'].map((path) => tool('read', { path })));
  (await model.next('Work')).reply(tool('exec', { command: 'echo made > made.env' }));
  (await model.next('Work')).reply('Done');
  expect((await api.ended(runId)).worktree.error).toContain('only in the checkout: api/.env, mine.env.');
  expect(sh(workspace, `git show ${branch}:made.env`)).toBe('made');
  expect(sh(workspace, 'git cat-file --batch-all-objects --batch')).not.toContain('hush');

  const countWritten = () =>
    sweepDataFolder({ store: brood.store, dataDir }).then(() => readdirSync(writtenSecretsFolder(dataDir)).length);
  expect(await countWritten()).toBe(2);
  await expect(api.ok('DELETE', worktreePath(sessionKey))).rejects.toThrow('mine.env');
  sh(path, 'rm mine.env; git checkout -q api/.env');
  await api.ok('DELETE', worktreePath(sessionKey));
  expect(await countWritten()).toBe(1);
});
