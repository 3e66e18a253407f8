// Gets a checkout ready: its dependencies, Node 24, the dashboard, the client, and the programs that Brood runs.
// With --browser also Chromium, for the dashboard's tests, with --ssh OpenSSH, for those of placement, with
// --terminal tmux, for those of the chat, and with --python Python's BullMQ, for those of its example.
// It runs before every `npm start` and `npm test`, on Node 20 with nothing installed, so it only looks at files
// and versions unless something is missing.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { INSTALLED_REQUIREMENTS, PYTHON, PYTHON_ENVIRONMENT } from './python.js';

const root = fileURLToPath(new URL('..', import.meta.url));
// Without the checkout's own Node, which an install may replace while it runs.
const searchPath = (process.env.PATH ?? '').split(delimiter).filter((dir) => !dir.endsWith('node_modules/.bin'));

const PROGRAMS = ['redis-server', 'git', ...(process.platform === 'linux' ? ['bwrap', 'flock'] : [])];
if (process.argv.includes('--browser')) PROGRAMS.push('chromium');
if (process.argv.includes('--ssh')) PROGRAMS.push('ssh-keygen', 'sshd');
if (process.argv.includes('--terminal')) PROGRAMS.push('tmux');
if (process.argv.includes('--python')) PROGRAMS.push('python3');
const PACKAGE_OF = {
  chromium: 'chromium',
  'redis-server': 'redis',
  git: 'git',
  bwrap: 'bubblewrap',
  flock: 'util-linux',
  'ssh-keygen': 'openssh',
  sshd: 'openssh',
  tmux: 'tmux',
  python3: 'python3',
};
const MANAGERS = [
  {
    program: 'apt-get',
    install: 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends',
    packages: {
      'redis-server': 'redis-server',
      'ssh-keygen': 'openssh-client',
      sshd: 'openssh-server',
      python3: 'python3-venv',
    },
  },
  { program: 'dnf', install: 'dnf install -y', packages: { sshd: 'openssh-server' } },
  {
    program: 'pacman',
    install: 'pacman -S --needed --noconfirm',
    packages: { 'redis-server': 'valkey', python3: 'python' },
  },
  { program: 'zypper', install: 'zypper --non-interactive install' },
  { program: 'brew', install: 'brew install', asUser: true },
];

function has(program) {
  // Debian's Python comes without the part that a virtual environment needs.
  if (program === 'python3') return spawnSync(program, ['-c', 'import ensurepip']).status === 0;
  return [...searchPath, '/usr/sbin'].some((dir) => existsSync(join(dir, program)));
}

/** Its output goes to stderr, which leaves stdout to the command that follows set-up. */
function run(command) {
  console.error(`setup: ${command}`);
  const env = { ...process.env, PATH: searchPath.join(delimiter) };
  return spawnSync(command, { shell: true, cwd: root, env, stdio: ['inherit', 2, 2] }).status === 0;
}

function fail(message) {
  console.error(`setup: ${message}`);
  process.exit(1);
}

function lockedPackages(file) {
  return existsSync(join(root, file)) ? JSON.parse(readFileSync(join(root, file), 'utf8')).packages : {};
}

/** npm keeps a lock file of what it has installed. An optional package may be for another platform. */
function dependenciesAreStale() {
  const installed = lockedPackages('node_modules/.package-lock.json');
  return Object.entries(lockedPackages('package-lock.json')).some(
    ([path, { version, optional }]) =>
      path.includes('node_modules/') && (installed[path] ? installed[path].version !== version : !optional),
  );
}

function installDependencies() {
  // Quiet, because under an older Node npm warns about every tool that will run on 24.
  if (dependenciesAreStale() && !run('npm install --no-save --include=dev --no-audit --loglevel=error')) {
    fail('npm could not install the dependencies');
  }
  // The `node` package fetches Node in an install script, which npm may have been told to skip.
  if (!existsSync(join(root, 'node_modules/.bin/node')) && !run('npm rebuild node --ignore-scripts=false')) {
    fail('npm could not install Node 24');
  }
}

/** Builds `what` if anything in `folder`, one of the `others` or the lock file is newer than its `output`. */
function buildIfStale({ what, output, folder, others, command }) {
  const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const files = readdirSync(join(root, folder), { recursive: true }).map((path) => join(folder, path));
  const isStale = Math.max(...[folder, ...files, ...others, 'package-lock.json'].map(changedAt)) > changedAt(output);
  if (isStale && !run(command)) fail(`${what} could not be built`);
}

function installPrograms() {
  const missing = PROGRAMS.filter((program) => !has(program));
  if (missing.length === 0) return;
  const manager = MANAGERS.find(({ program }) => has(program));
  const packages = missing.map((program) => manager?.packages?.[program] ?? PACKAGE_OF[program]).join(' ');
  if (!manager) fail(`install these with your system's package manager, then try again: ${packages}`);

  const install = `${manager.install} ${packages}`;
  const needsSudo = !manager.asUser && process.getuid() !== 0;
  const command = needsSudo ? `sudo sh -c '${install}'` : install;
  const mayInstall = !needsSudo || spawnSync('sudo', ['-n', 'true']).status === 0;
  if (!mayInstall || !run(command) || !missing.every(has)) {
    fail(`Brood needs ${missing.join(', ')}. Run this, then try again:\n\n  ${command}\n`);
  }
}

function installPythonPackages() {
  const wanted = join(root, 'examples/requirements.txt');
  const isInstalled = [PYTHON, INSTALLED_REQUIREMENTS].every(existsSync);
  if (isInstalled && readFileSync(wanted).equals(readFileSync(INSTALLED_REQUIREMENTS))) return;
  const steps = [
    ['python3', '-m', 'venv', '--clear', PYTHON_ENVIRONMENT],
    [PYTHON, '-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '--requirement', wanted],
  ];
  for (const [program, ...args] of steps) {
    if (spawnSync(program, args, { stdio: ['ignore', 2, 2] }).status !== 0)
      fail("Python's BullMQ could not be installed");
  }
  copyFileSync(wanted, INSTALLED_REQUIREMENTS);
}

if (process.platform === 'win32') fail('on Windows, use WSL or `docker compose up --build`');
installDependencies();
buildIfStale({
  what: 'the dashboard',
  output: 'packages/dashboard/dist/index.html',
  folder: 'packages/dashboard/app',
  others: ['packages/dashboard/index.html', 'packages/dashboard/vite.config.ts'],
  command: 'npm run --silent build -w @brood/dashboard -- --logLevel warn',
});
buildIfStale({
  what: 'the client',
  output: 'dist/client.js',
  folder: 'packages/client/src',
  others: [],
  command: 'node_modules/.bin/node infra/package/build.js --client',
});
installPrograms();
if (PROGRAMS.includes('python3')) installPythonPackages();
const checked = spawnSync(join(root, 'node_modules/.bin/node'), ['infra/check-programs.js'], {
  cwd: root,
  stdio: ['ignore', 2, 2],
});
if (checked.status !== 0) process.exit(1);
