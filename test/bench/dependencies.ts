// How soon can twenty worktrees run a test, and on how much disk? Usage: npm run bench -- dependencies [MEGABYTES]
//
// Both sides end when every checkout has run a test that loads each package. One is twenty spawns, the other twenty
// `git worktree add` and `npm ci`, one for each core at a time, offline, from a warm cache.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { availableParallelism, loadavg } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { tool } from '../support/model.ts';
import { runInProcess } from './in-process.ts';

/** Each is a megabyte, in files of the size that is usual in `node_modules`. */
const PACKAGES = Number(process.argv[2] ?? 200);
const FILES_PER_PACKAGE = 100;
const FILE_BYTES = 10_000;
const SOURCE_FILES = 500;
const WORKTREES = 20;
const TEST = 'node test.js';
const PASSED = `loaded ${PACKAGES}`;

let onTested: (output: string) => void;
await using stand = await runInProcess(
  (call) => {
    if (call.step > 0) onTested(call.toolResults[0]);
    call.reply(call.step === 0 ? tool('exec', { command: TEST }) : 'Done');
  },
  { subagents: { maxConcurrent: WORKTREES } },
);
const { folder, request } = stand;
const [source, bare] = [join(folder, 'source'), join(folder, 'bare')];

const env = { PATH: process.env.PATH, HOME: folder, GIT_CONFIG_NOSYSTEM: '1', npm_config_offline: 'true' };
const sh = async (cwd, script) => (await promisify(execFile)('sh', ['-ec', script], { cwd, env })).stdout;
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const megabytesOf = async (path) => Number.parseInt(await sh(path, 'du -sm .'), 10);

async function writePackage(path, manifest, files, contentOf) {
  await mkdir(path, { recursive: true });
  await writeFile(join(path, 'package.json'), JSON.stringify({ version: '1.0.0', ...manifest }));
  await times(files, (index) => writeFile(join(path, `${index}.js`), contentOf(index)));
}

const dependencies = {};
for (let index = 0; index < PACKAGES; index++) {
  const [name, path] = [`dependency-${index}`, join(folder, 'packages', `${index}`)];
  const code = () => `exports.value = '${randomBytes(50).toString('hex')}';\n`.repeat(FILE_BYTES / 120);
  await writePackage(join(path, 'package'), { name, main: '0.js' }, FILES_PER_PACKAGE, code);
  await sh(path, 'tar czf package.tgz package; rm -r package');
  dependencies[name] = `file:${path}/package.tgz`;
}
// The lock file names the tarballs by relative paths, so the source lies as deep as each bare checkout.
const repository = join(source, 'repository');
await writePackage(repository, { name: 'app', dependencies }, SOURCE_FILES, (index) => `// ${index}\n`.repeat(200));
await writeFile(
  join(repository, 'test.js'),
  "console.log('loaded', Object.keys(require('./package.json').dependencies).map((name) => require(name)).length)",
);
await sh(
  repository,
  `echo node_modules > .gitignore; npm install --no-audit; git init -q; git add .
  git -c user.name=Bench -c user.email=bench@localhost commit -qm first; mkdir ${bare}`,
);
await request('POST', '/projects', { id: 'bench', path: repository });

function check(output) {
  if (!output.includes(PASSED)) throw new Error(`A test failed: ${output}`);
}

async function measureBrood() {
  const outputs = [];
  let ms = 0;
  const started = performance.now();
  onTested = (output) => {
    outputs.push(output);
    ms = performance.now() - started;
  };
  await times(WORKTREES, async () => {
    const { runId } = await request('POST', '/spawns', { task: 'Test', projectId: 'bench', worktree: true });
    let run = {};
    while (!run.endedAt) run = await request('GET', `/runs/${runId}?wait=50`);
    if (run.status !== 'done') throw new Error(run.error);
  });
  outputs.forEach(check);
  return { ms, megabytes: await megabytesOf(join(folder, 'data/worktrees')) };
}

async function measureNpm() {
  const started = performance.now();
  let next = 0;
  await times(availableParallelism(), async () => {
    while (next < WORKTREES) {
      const path = join(bare, `${next++}`);
      // One `git worktree add` can trip over another's half-written record, before it has checked anything out.
      const add = `git worktree add -q --detach ${path}`;
      check(await sh(repository, `${add} || ${add}; cd ${path}; npm ci --no-audit; ${TEST}`));
    }
  });
  return { ms: performance.now() - started, megabytes: await megabytesOf(bare) };
}

const sides = {};
for (const [name, measure] of Object.entries({ brood: measureBrood, npm: measureNpm })) {
  await sh(folder, 'sync');
  const { ms, megabytes } = await measure();
  sides[name] = { ms: Math.round(ms), megabytes };
}
const ratio = (figure) => Number((sides.npm[figure] / sides.brood[figure]).toFixed(1));
console.table({ ...sides, 'npm / brood': { ms: ratio('ms'), megabytes: ratio('megabytes') } });
const installed = await megabytesOf(join(repository, 'node_modules'));
console.log(
  `${WORKTREES} worktrees, ${installed} MB installed; ${availableParallelism()} cores, load ${loadavg()[0].toFixed(1)}`,
);
