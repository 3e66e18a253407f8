// A harness's permission requests, put to a person.
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { testAgent } from '../../services/run-executor/src/acp/testing/index.ts';
import { allow, decide, pending, statusOf } from '../support/approvals.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

describe('a harness', () => {
  const ACP = { runtime: 'acp', agentId: 'coder' };
  const ATTENDED = { ...ACP, attended: true };
  const SECRET = 'a-key-that-the-test-made-up';
  const configWith =
    ({ tools = {}, ...acp } = {}) =>
    ({ folder }) => {
      const home = join(folder, 'home');
      mkdirSync(home);
      const coder = { ...testAgent(home), env: { HOME: home, CODER_API_KEY: SECRET } };
      const agents = { coder, reader: { ...coder, permissionMode: 'approve-reads' } };
      return {
        acp: { allowedAgents: Object.keys(agents), agents, ...acp },
        agents: { defaults: { sandbox: { mode: 'off' } } },
        tools,
      };
    };

  test('is allowed once, denied, and allowed for the tree, and its limits leave the wait out', async () => {
    const { api, model, workspace } = await startWorld({ config: configWith({ idleTimeoutSeconds: 2 }) });
    const task = `ask read\nwrite a.txt ${SECRET}\nwrite b.txt no\nwrite c.txt yes\nwrite c.txt yes\nsay Done.`;
    await api.spawn('Lead', { attended: true });
    (await model.next('Lead')).reply(spawn(task, { ...ACP, runTimeoutSeconds: 5 }), yieldTurn());

    const [first] = await pending(api);
    expect(first).toMatchObject({ kind: 'harness', tool: 'edit', chain: [{ task: 'Lead' }, { agentId: 'coder' }] });
    expect(first.args).toEqual({ title: 'Write a.txt', input: { file: 'a.txt', text: '[redacted]' } });
    expect(await api.ok('GET', `/v1/runs/${first.runId}`)).toMatchObject({ waitingFor: 'approval' });
    // Longer than both of its limits.
    await sleep(5100);
    expect(existsSync(join(workspace, 'a.txt'))).toBe(false);
    await allow(api, first);
    await decide(api, (await pending(api))[0], { decision: 'deny', message: 'Not that one' });
    await allow(api, (await pending(api))[0], 'tree');

    const [{ status, result }] = (await model.next('Lead')).results;
    expect(status).toBe('done');
    expect(result).toMatch(/^Done\.\n\[Permission was refused: edit: Write b.txt\. A person denied.*Not that one/);
    expect(readFileSync(join(workspace, 'a.txt'), 'utf8')).toBe(SECRET);
    expect(['b.txt', 'c.txt'].map((name) => existsSync(join(workspace, name)))).toEqual([false, true]);
    await pending(api, 3, `?runId=${first.runId}&status=all`);
  });

  test('is refused if nobody decides in time, and at once if the operator lets it only read', async () => {
    const { api } = await startWorld({ config: configWith({ tools: { approvals: { timeoutSeconds: 1 } } }) });
    const run = async (fields) => (await api.ended((await api.spawn('ask execute', fields)).runId)).result;

    const [late, bound] = await Promise.all([run(ATTENDED), run({ ...ATTENDED, agentId: 'reader' })]);

    expect(late).toMatch(/^reject_once.*nobody decided in time/s);
    expect(bound).toMatch(/^reject_once.*"approve-reads"/s);
  });

  test('has its request withdrawn by a cancel, and by the death of its executor', async () => {
    const { inProcess, launch, workspace } = await prepareWorld({ config: configWith() });
    const { api } = await inProcess(allBut('run-executor'));
    const executor = await launch('run-executor');
    for (const name of ['a', 'b']) await api.spawn(`write ${name}.txt text`, ATTENDED);
    const [cancelled, lost] = await pending(api, 2);

    await api.cancel(cancelled.runId);
    expect(await statusOf(api, cancelled)).toBe('withdrawn');
    await executor.kill();
    await inProcess(['run-executor']);

    expect(await api.ended(lost.runId)).toMatchObject({ code: 'harness_interrupted' });
    expect(await statusOf(api, lost)).toBe('withdrawn');
    expect(['a.txt', 'b.txt'].some((name) => existsSync(join(workspace, name)))).toBe(false);
  });
});
