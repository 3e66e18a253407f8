import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { startWorld } from '../support/world.ts';
import { obeyCommands, repositoryAt, runIn, sh } from './projects-support.ts';

test.skipIf(noSandbox)('secret files reach no run, checkpoint or worktree, unless they are named', async () => {
  const config = {
    agents: { defaults: { sandbox: { allowSecretFiles: ['.env.test'] } } },
    worktrees: { setupSecretFiles: ['.npmrc'] },
  };
  const { api, model, workspace } = await startWorld({ config });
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
  expect(sh(workspace, 'git cat-file --batch-all-objects --batch')).not.toContain('hush');
});
