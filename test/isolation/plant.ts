// A Brood in which an operator and two tenants have left marked text everywhere that they can.
import { writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { guestWorkspace } from '@brood/service';
import { Worker } from 'bullmq';
import { expect, onTestFinished } from 'vitest';
import { png } from '../../packages/media/src/testing/samples.ts';
import { exec, repositoryAt, sh, worktreePath } from '../scenarios/projects-support.ts';
import { moved } from '../support/history.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { sessionPath } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

/** Nobody is told another's mark, so it can appear only by crossing over. */
export const MARKS = { operator: 'heronslatemark', acme: 'zebraquartzmark', globex: 'ottercobaltmark' };
export const markedBy = (value) => Object.keys(MARKS).filter((name) => JSON.stringify(value)?.includes(MARKS[name]));

const LOOK = 'grep -rhs mar[k] . /tmp/note ~/note; git log --all --reflog -p; true';

const skill = (text) => `---\ndescription: ${text}\n---\n${text}`;

function configOf({ folder }, { withProject, guest }) {
  const models = [{ id: 'scripted', contextWindow: 1_000_000, input: ['text', 'image'] }];
  const queueTool = (description) => ({ description, queue: 'lookups' });
  const secret = MARKS.operator;
  return {
    models: { providers: { local: { models } } },
    projects: {
      app: { path: repositoryAt(join(folder, 'app')) },
      vault: { path: repositoryAt(join(folder, 'vault'), `echo ${secret} > a.txt`), description: secret },
    },
    queueTools: { lookup: queueTool('Looks up.'), refund: queueTool(secret) },
    principals: { guest: { ...(withProject && { projects: ['app'], tools: ['lookup'] }), ...guest } },
  };
}

function script(model, batches) {
  const markOf = (call) => /[a-z]+mark\b/.exec(call.task)?.[0];
  const steps = (task, ...replies) =>
    model.on(task, (call) => call.reply(...(replies[call.step]?.(markOf(call), call) ?? [`Done ${markOf(call)}`])));
  steps(() => true);
  steps(/^Look /, () => [exec(LOOK)]);
  steps(/^Calls /, (_, { task }) => batches[Number(task.split(' ')[1])]);
  steps(
    /^Lead /,
    (mark) => [
      exec(`echo ${mark} | tee -a MEMORY.md USER.md note ${mark}.txt .env.local /tmp/note ~/note`),
      // The skills of the agent's workspace are meant for every guest.
      tool('write', { path: mark === MARKS.operator ? 'own.md' : 'skills/own/SKILL.md', content: skill(mark) }),
      tool('lookup', { mark }),
    ],
    (mark) => [spawn(`Child ${mark}`, { context: 'fork', label: 'Child', taskName: 'child' }), yieldTurn()],
  );
  steps(/^Code /, (mark) => [exec(`echo ${mark} | tee a.txt note > b.local; git commit -qam ${mark}`)]);
  steps(/^Asking /, (mark) => [tool('ls', { path: mark })]);
  model.on(/^Failing /, (call) => call.fail(400, markOf(call)));
  model.on(/^Hanging /, (call) =>
    call.step === 0
      ? call.reply(tool('exec', { command: `echo ${markOf(call)} | tee /tmp/note; sleep 600`, background: true }))
      : call.stream(markOf(call)),
  );
}

/** How each party asks for work: acme with its token, and globex, which has none, through a back end. */
async function partiesOf(world) {
  const { api: admin } = world;
  const [producer, acme] = [await world.producer(), await world.as('acme')];
  const direct = (api, extra = {}) => ({
    start: (fields) => api.ok('POST', '/v1/sessions', { ...fields, ...extra }),
    send: (key, message, fields) => api.send(key, message, { ...fields, ...extra }),
    spawn: (fields) => api.ok('POST', '/v1/spawns', { ...fields, ...extra }),
    schedule: (fields) => api.ok('POST', '/v1/schedules', { ...fields, ...extra }),
  });
  const globex = { principal: 'globex' };
  const deliverTo = { queue: 'results' };
  const parties = [
    { name: 'operator', principal: 'admin', api: admin, ...direct(admin) },
    { name: 'acme', principal: 'acme', api: acme, ...direct(acme) },
    {
      name: 'globex',
      principal: 'globex',
      ...direct(admin, globex),
      spawn: (fields) => producer.add('spawn', { ...fields, ...globex, deliverTo }),
      schedule: (fields) => producer.add('schedule', { ...fields, ...globex }),
    },
  ];
  return { producer, parties: parties.map((party) => ({ ...party, mark: MARKS[party.name] })) };
}

/** Two worktrees, of which one is removed again and so has a snapshot. */
async function plantBranches({ api: admin, folder }, party) {
  const code = async (worktreeName) => {
    const fields = { task: `Code ${party.mark}`, projectId: 'app', worktree: true, worktreeName };
    return admin.ended((await party.spawn(fields)).runId);
  };
  const runs = [await code(`${party.name}-live`), await code(`${party.name}-gone`)];
  await admin.ok('DELETE', worktreePath(runs[1].sessionKey));
  const [{ path, repository = join(folder, 'app'), head, branch }, gone] = runs.map(({ worktree }) => worktree);
  const blob = sh(repository, `git rev-parse ${head}:a.txt`);
  return {
    runs,
    repository,
    folders: [path, repository],
    refs: [
      branch,
      `refs/heads/${gone.branch}`,
      `refs/brood/snapshots/${party.name}-gone`,
      head,
      `${head}^{tree}`,
      blob,
    ],
  };
}

/** Resolves to all that another could know the party's things by. None of it holds the mark. */
async function plant(world, party, withProject) {
  const { api: admin, model, dataDir, workspace, folder } = world;
  const { name, mark, principal } = party;
  const word = `${name}word`;
  const fields = { label: `${word} ${mark}`, metadata: { word, mark } };
  const image = (size) => png(size, size).then((bytes) => bytes.toString('base64'));
  // Everybody sends the first image, since equal files may share their storage.
  const images = [await image(8), await image(16 + name.length)].map((content, index) => ({
    name: `${mark}${index}.png`,
    content,
    encoding: 'base64',
  }));

  const root = await party.start({ message: `Lead ${word} ${mark}`, ...fields, group: mark, attachments: images });
  await admin.ended(root.runId);
  const attachments = [{ name: 'note', content: mark }];
  const [plain, failing, asking, hanging, later] = await Promise.all([
    party.spawn({ task: `Plain ${mark}`, ...fields, attachments }),
    party.spawn({ task: `Failing ${mark}`, ...fields }),
    party.spawn({ task: `Asking ${mark}`, ...fields, tools: { ask: ['ls'] } }),
    party.spawn({ task: `Hanging ${mark}`, ...fields }),
    party.spawn({ task: `Later ${mark}`, ...fields, startAt: Date.now() + 3600_000 }),
  ]);
  const { scheduleId } = await party.schedule({ cron: '0 0 29 2 *', spawn: { task: mark } });
  const branches = withProject || name === 'operator' ? await plantBranches(world, party) : undefined;
  await admin.reaches(asking.runId, { waitingFor: 'approval' });
  await admin.reaches(failing.runId, { status: 'failed' });
  await expect.poll(() => model.calls(`Hanging ${mark}`)).toHaveLength(2);
  const { messageId } = await party.send(hanging.childSessionKey, `Steer ${mark}`);
  const erased = await party.spawn({ task: `Erased ${mark}` });
  await admin.ended(erased.runId);
  const { erasureId } = await admin.ok('DELETE', `/v1/runs/${erased.runId}`);
  await admin.ok('GET', `/v1/erasures/${erasureId}?wait=50`);
  await moved(world, plain.runId);

  const { runs } = await admin.ok('GET', `/v1/runs?principal=${principal}`);
  const { approvals } = await admin.ok('GET', `/v1/approvals?sessionKey=${asking.childSessionKey}`);
  const [{ media }] = await admin.history(root.sessionKey);
  const [{ body: attached }] = model.calls(`Plain ${mark}`);
  const staged = new RegExp(`${dataDir}/attachments/[\\w-]+`).exec(JSON.stringify(attached))[0];
  const home = name === 'operator' ? workspace : guestWorkspace(dataDir, name);
  const others = name === 'operator' ? [dataDir, join(folder, 'vault')] : [dirname(home)];
  return {
    home,
    repository: branches?.repository,
    pending: { sessionKey: hanging.childSessionKey, messageId },
    media: { sessionKey: root.sessionKey, id: media[1].id },
    /** Each field is a kind of name. */
    names: {
      run: runs.map(({ runId }) => runId),
      session: [...new Set(runs.map(({ sessionKey }) => sessionKey))],
      schedule: [scheduleId],
      approval: [approvals[0].id],
      erasure: [erasureId],
      message: [messageId],
      media: [media[1].id],
      principal: [principal],
      project: name === 'operator' ? ['vault', ...(withProject ? [] : ['app'])] : [],
      word: [word, 'child', 'Child', 'last', 'all', '1', basename(staged)],
      process: [/sessionId\W+([\w-]+)/.exec(JSON.stringify(model.calls(`Hanging ${mark}`)[1].toolResults))?.[1] ?? '1'],
      folder: [home, staged, ...others, ...(branches?.folders ?? [])],
      ref: [...(branches?.refs ?? []), ...(name === 'operator' ? ['refs/stash', 'stash@{0}'] : [])],
    },
    waiting: [asking, hanging, later].map(({ runId }) => runId),
  };
}

/** `guest` is laid over `principals.guest`. */
export async function plantedWorld({ withProject, guest }) {
  const secret = MARKS.operator;
  const files = {
    'AGENTS.md': 'Be brief.',
    'skills/sums/SKILL.md': skill('Adds.'),
    'MEMORY.md': secret,
    'USER.md': secret,
  };
  const world = await startWorld({ files, config: (places) => configOf(places, { withProject, guest }) });
  const app = join(world.folder, 'app');
  sh(app, `echo ${secret} > a.txt; git stash -q; echo ${secret} | tee a.txt note ${secret}.txt > c.local`);
  writeFileSync(join(world.dataDir, 'note'), secret);

  const batches = [];
  script(world.model, batches);
  const jobs = [];
  const answer = async ({ data }) => `Found ${JSON.stringify(jobs[jobs.push(data) - 1].args)}`;
  const lookups = new Worker('lookups', answer, { connection: world.redis });
  onTestFinished(() => lookups.close(true));
  const deliveries = world.consumer('results').received;
  const { producer, parties } = await partiesOf(world);

  // Acme watches a session of its own all the while.
  const [, acme] = parties;
  const watched = await acme.start({ label: acme.mark });
  const stream = await acme.api.events(watched.sessionKey);
  onTestFinished(stream.close);
  const planted = await Promise.all(parties.map((party) => plant(world, party, withProject)));
  return {
    ...world,
    producer,
    batches,
    jobs,
    deliveries,
    watch: { ...watched, stream },
    parties: parties.map((party, index) => ({ ...party, ...planted[index] })),
  };
}

/** All that is a party's, as an admin and the file system show it. */
export async function stateOf({ api: admin, folder: top }, { principal, names, home, repository }) {
  const read = async (path) => [path, (await admin.request('GET', path)).body];
  const paths = [
    ...names.run.map((id) => `/v1/runs/${id}`),
    ...names.session.flatMap((key) => ['', '/history', '/pending'].map((part) => sessionPath(key) + part)),
    ...names.schedule.map((id) => `/v1/schedules/${id}`),
    ...names.approval.map((id) => `/v1/approvals/${id}`),
  ];
  const folders = names.folder.filter((folder) => folder === home || !folder.endsWith('/data'));
  return {
    ...Object.fromEntries(await Promise.all(paths.map(read))),
    runs: (await admin.ok('GET', `/v1/runs?principal=${principal}&total=true&limit=1`)).total,
    rights: (await admin.ok('GET', '/v1/tokens')).tokens.find(({ id }) => id === principal),
    files: sh(top, `find ${folders.join(' ')} -name .git -prune -o -type f -exec cksum {} + | sort`),
    refs: repository && sh(repository, 'git for-each-ref'),
  };
}
