import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { tool } from '../support/model.ts';
import { startParent } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';
import { exec, obeyCommands, repositoryAt, runIn, sh } from './projects-support.ts';

const head = ({ body }) => JSON.stringify([body.messages[0], body.tools]);

test('a model is told where it is, once and ahead of its task, and worktree siblings share the rest', async () => {
  const world = await startWorld({ files: { 'AGENTS.md': 'Use tabs.' } });
  repositoryAt(world.workspace);
  await writeFile(join(world.workspace, 'a.txt'), 'edited');
  const parent = await startParent(world);

  const [ann, bob] = [
    await parent.child({ worktree: true, worktreeName: 'ann' }),
    await parent.child({ worktree: true }),
  ];

  expect(parent.call.environments).toHaveLength(1);
  expect(parent.call.environments[0].split('\n').slice(1, -1)).toEqual([
    expect.stringMatching(/^Date: \d{4}-\d\d-\d\d/),
    `Folder: ${JSON.stringify(world.workspace)}`,
    'Git status at the start: ["## main"," M a.txt"]',
    `System: linux ${process.arch}, in a sandbox`,
    expect.stringMatching(/^Network: none/),
  ]);
  expect(parent.call.system).toContain('git merge BRANCH');
  expect(ann.call.environments[0]).toContain('on the branch brood/ann,');
  expect(ann.call.body.messages.at(-1).content.endsWith(ann.task)).toBe(true);
  expect(head(ann.call)).toBe(head(bob.call));
  expect(ann.call.system.match(/Use tabs/g)).toHaveLength(1);
});

test("a parent that has only a subfolder of its repository is told how to take a child's work", async () => {
  const config = ({ workspace }) => ({ agents: { defaults: { workspace: join(workspace, 'app') } } });
  const { api, model, workspace } = await startWorld({ files: { 'app/b.txt': 'old\n' }, config });
  repositoryAt(workspace);
  obeyCommands(model);
  await runIn(api, 'echo new > b.txt; echo added > c.txt', { worktreeName: 'kid' });
  await api.spawn('Lead');

  const call = await model.next('Lead');
  expect(call.environments[0]).toContain('["## main"], clean\nGit is read-only here');
  call.reply(exec(call.environments[0].match(/git diff .*git apply/)[0].replace('BRANCH', 'brood/kid')));
  await model.next('Lead');
  expect(sh(workspace, 'cat app/*')).toBe('new\nadded');
});

test("a child gets the instructions from its repository's top down to its folder", async () => {
  const files = {
    'shop/AGENTS.md': 'Rule: top',
    'shop/CLAUDE.md': 'Rule: shadowed',
    'shop/packages/CLAUDE.md': '\uFEFFRule: packages\r\n',
    'shop/packages/api/AGENTS.md': 'Rule: api',
    'shop/packages/web/AGENTS.md': 'Rule: web',
    'shop/packages/link/a': '',
  };
  const world = await startWorld({ files });
  await writeFile(join(world.folder, 'secret'), 'Rule: secret');
  await symlink(join(world.folder, 'secret'), join(world.workspace, 'shop/packages/link/AGENTS.md'));
  repositoryAt(join(world.workspace, 'shop'));
  const parent = await startParent(world);
  const rules = async (args) => (await parent.child(args)).call.system.match(/(?<=Rule: )\w+/g);

  expect(await rules({ cwd: 'shop/packages/api' })).toEqual(['top', 'packages', 'api']);
  expect(await rules({ cwd: 'shop/packages/web', worktree: true })).toEqual(['top', 'packages', 'web']);
  expect(await rules({ cwd: 'shop/packages/link' })).toEqual(['top', 'packages']);
  expect(await rules({ cwd: 'shop', lightContext: true })).toBeNull();
});

test('skills are listed by their descriptions, and can be read from where the list says', async () => {
  const skill = (fields, body = 'The steps.') => `---\n${fields}\n---\n${body}`;
  const files = {
    '.agents/skills/deploy/SKILL.md': `\uFEFF${skill('name: deploy\ndescription: Use when: asked to ship # 发布', 'Ship it.').replaceAll('\n', '\r\n')}`,
    '.claude/skills/deploy/SKILL.md': skill('name: deploy\ndescription: Shadowed'),
    '.claude/skills/manual/SKILL.md': skill('description: By hand\ndisable-model-invocation: true'),
    '.claude/skills/broken/SKILL.md': skill('description: [unclosed'),
    'skills/review/SKILL.md': skill('# a comment\ndescription: >\n  Two\n  lines'),
    'skills/README.md': 'No skill',
    'src/a': '',
  };
  const config = async ({ folder }) => {
    await mkdir(join(folder, 'mine/pdf'), { recursive: true });
    await writeFile(join(folder, 'mine/pdf/SKILL.md'), skill('name: pdf\ndescription: "PDFs"', 'Fill it.'));
    return { agents: { defaults: { skillPaths: ['mine', 'missing'] } } };
  };
  const world = await startWorld({ files, config });
  const parent = await startParent(world);

  const { call, task } = await parent.child({ cwd: 'src' });

  const listed = call.system.match(/^\{"name".*/gm).map((line) => JSON.parse(line));
  expect(listed.map(({ name, description }) => [name, description])).toEqual([
    ['deploy', 'Use when: asked to ship # 发布'],
    ['review', 'Two lines'],
    ['pdf', 'PDFs'],
  ]);
  expect(call.system).not.toContain('Ship it');
  const own = listed[2].file;
  call.reply(
    ...listed.map(({ file }) => tool('read', { path: file })),
    tool('write', { path: own, content: 'Changed' }),
    tool('exec', { command: `echo Changed > ${own}; cat ${own}` }),
  );
  const { toolResults } = await world.model.next(task);
  expect(toolResults.join('\n')).toMatch(/Ship it.*The steps.*Fill it.*Fill it/s);
  expect(sh(world.folder, `cat ${own}`)).not.toContain('Changed');
  expect((await parent.child({ tools: { deny: ['read'] } })).call.system).not.toContain('Skills');
});
