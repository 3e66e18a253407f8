// Hosts that the sandbox does not allow, put to a person.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { upstreamProxy } from '../../packages/machines/test/servers.ts';
import { apiAt } from '../support/api.ts';
import { allow, decide, pending, statusOf } from '../support/approvals.ts';
import { tool } from '../support/model.ts';
import { allBut, prepareWorld } from '../support/world.ts';

describe.skipIf(noSandbox)('a host that is not allowed', () => {
  const exec = (command, more) => tool('exec', { command, ...more });
  const resultsOf = async (model, task) => JSON.stringify((await model.next(task)).toolResults);

  /** The executor's proxy stands in for the web, and answers for every name. */
  async function start(config) {
    const web = await upstreamProxy();
    const { model, inProcess, launch, workspace } = await prepareWorld({ config });
    const { api } = await inProcess(allBut('run-executor'));
    const env = { HTTP_PROXY: web.url, http_proxy: web.url, NO_PROXY: '127.0.0.1', no_proxy: '127.0.0.1' };
    const NODE_OPTIONS = `--import=${new URL('../support/no-dns.js', import.meta.url)}`;
    const launchExecutor = () => launch('run-executor', { env: { ...env, NODE_OPTIONS } });
    return { api, model, web, workspace, launchExecutor, executor: await launchExecutor() };
  }

  test('is asked for once, however many connections want it, while the command waits untimed', async () => {
    const entries = { online: { sandbox: { network: { allow: ['listed.test'] } } } };
    const { api, model, web } = await start({ agents: { entries } });
    const { runId } = await api.spawn('Fetch', { agentId: 'online', attended: true });
    const many = `for i in 1 2 3; do git ls-remote http://a.test/$i & done; wait; echo finished`;
    (await model.next('Fetch')).reply(exec(many, { timeoutSeconds: 2 }));

    const [asked] = await pending(api);
    expect(asked).toMatchObject({ kind: 'host', tool: 'exec', args: { host: 'a.test', command: many } });
    // Longer than its limit.
    await sleep(2100);
    expect(web.seen).toEqual([]);
    await allow(api, asked);
    const call = await model.next('Fetch');
    expect(JSON.stringify(call.toolResults)).toContain('finished');
    expect(JSON.stringify(call.toolResults)).not.toContain('limit');
    expect(web.seen.filter((line) => line.includes('/info/refs'))).toHaveLength(3);

    call.reply(...['a', 'b', 'b'].map((name) => tool('web_fetch', { url: `http://${name}.test/page` })));
    const [second] = await pending(api);
    expect(second).toMatchObject({ tool: 'web_fetch', args: { host: 'b.test', url: 'http://b.test/page' } });
    await decide(api, second, { decision: 'deny', message: 'Use the mirror' });
    const next = await model.next('Fetch');
    expect(JSON.stringify(next.toolResults)).toMatch(/from upstream.*(Use the mirror.*){2}/);

    next.reply(exec('git ls-remote http://b.test/repo'));
    expect(await resultsOf(model, 'Fetch')).toContain('Use the mirror');
    await pending(api, 2, `?runId=${runId}&status=all`);
    expect(web.seen.join()).not.toContain('b.test');
  });

  test('is not asked for by a guest, without a person, or where the operator has turned that off', async () => {
    const { api, model } = await start({ agents: { entries: { shut: { sandbox: { askForHosts: false } } } } });
    const { token } = await api.ok('POST', '/v1/tokens', { name: 'ann', scopes: ['operator.sessions.write'] });
    await apiAt(api.url, token).spawn('Guest', { attended: true });
    await api.spawn('Alone');
    await api.spawn('Shut', { agentId: 'shut', attended: true });

    for (const task of ['Guest', 'Alone', 'Shut']) {
      (await model.next(task)).reply(exec('git ls-remote http://a.test/repo'));
      expect(await resultsOf(model, task)).toContain('The network is off');
    }
  });

  test('is no longer asked for once the command has ended, or its executor has died', async () => {
    const { api, model, executor, launchExecutor, workspace } = await start();
    await api.spawn('Fetch', { attended: true });
    const untilStopped = 'git ls-remote http://a.test/repo & until [ -e stop ]; do sleep 0.05; done';
    (await model.next('Fetch')).reply(exec(untilStopped));
    const [abandoned] = await pending(api);
    writeFileSync(join(workspace, 'stop'), '');

    const call = await model.next('Fetch');
    expect(JSON.stringify(call.toolResults)).toContain('ended before a person had decided on a.test');
    await expect.poll(() => statusOf(api, abandoned)).toBe('withdrawn');
    call.reply(exec('git ls-remote http://a.test/repo'));
    const [lost] = await pending(api);
    await executor.kill();
    await launchExecutor();

    expect(await resultsOf(model, 'Fetch')).toContain('outcome is unknown');
    expect(await statusOf(api, lost)).toBe('withdrawn');
  });
});
