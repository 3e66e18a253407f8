import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Batches } from './batches.ts';
import { WorktreeError } from './errors.ts';

/** Time enough to check out a very large repository on a busy disk. */
const TIMEOUT_MS = 10 * 60_000;
/** Room to list an index of a million files. */
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;
/** Git prints the cause last, so an error keeps the tail. */
const MAX_ERROR_CHARS = 2000;

/**
 * In a git directory that we did not write, only plumbing runs, and none that reads a file's content or opens a
 * connection. That leaves hooks and fsmonitor as the configured commands it could start.
 */
const NO_CONFIGURED_COMMANDS = ['core.hooksPath=/dev/null', 'core.fsmonitor=false'];

export const BROOD_IDENTITY = { name: 'Brood', email: 'brood@localhost' };

/** Brood and the time now, as commits and reflogs write them. */
export const signature = (): string =>
  `${BROOD_IDENTITY.name} <${BROOD_IDENTITY.email}> ${Math.floor(Date.now() / 1000)} +0000`;

const ENVIRONMENT = {
  LC_ALL: 'C',
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_ATTR_NOSYSTEM: '1',
  GIT_NO_REPLACE_OBJECTS: '1',
  // A partial clone would fetch what it lacks, with its own ssh command and credential helper.
  GIT_ALLOW_PROTOCOL: '',
  GIT_COMMITTER_NAME: BROOD_IDENTITY.name,
  GIT_COMMITTER_EMAIL: BROOD_IDENTITY.email,
};

/** Where git runs. Always explicit, so git never searches for a repository. */
export interface GitLocation {
  gitDir: string;
  workTree?: string;
  indexFile?: string;
  owner?: { uid: number; gid: number };
  /** Also read the configuration in the home folder of whoever runs Brood. */
  withUserConfig?: boolean;
  /** For a person's own command: git has their environment and settings, and finds `workTree`'s repository itself. */
  asUser?: boolean;
  config?: string[];
}

interface Options {
  input?: string | Readable;
  /** `latin1` carries file names through unchanged, whatever their bytes. */
  encoding?: 'utf8' | 'latin1';
  /** Exit code 1 is this command's way to say "none". */
  mayFindNothing?: boolean;
  /** Stop git and return what it has written, once that is more than this. */
  stopAfterBytes?: number;
}

function environmentOf(location: GitLocation): NodeJS.ProcessEnv {
  if (location.asUser) return { ...process.env, LC_ALL: 'C', GIT_INDEX_FILE: location.indexFile };
  const { PATH, HOME, XDG_CONFIG_HOME } = process.env;
  return {
    ...ENVIRONMENT,
    ...(location.withUserConfig && { HOME, XDG_CONFIG_HOME }),
    PATH,
    GIT_DIR: location.workTree ? location.gitDir : '.',
    GIT_WORK_TREE: location.workTree && '.',
    GIT_INDEX_FILE: location.indexFile,
  };
}

export async function git(location: GitLocation, args: string[], options: Options = {}): Promise<string> {
  const { input = '', encoding = 'utf8', stopAfterBytes } = options;
  const config = [...NO_CONFIGURED_COMMANDS, ...(location.config ?? [])].flatMap((setting) => ['-c', setting]);
  const child = spawn('git', [...config, ...args], {
    cwd: location.workTree ?? location.gitDir,
    env: environmentOf(location),
    ...location.owner,
  });
  const closed = once(child, 'close');
  let stopped: string | undefined;
  const stop = (reason: string) => {
    stopped = reason;
    child.kill();
  };
  const timer = setTimeout(stop, TIMEOUT_MS, `it took more than ${TIMEOUT_MS / 60_000} minutes`);

  const output: Buffer[] = [];
  const maxBytes = stopAfterBytes ?? MAX_OUTPUT_BYTES;
  let bytes = 0;
  let errors = '';
  child.stdout.on('data', (chunk: Buffer) => {
    output.push(chunk);
    bytes += chunk.length;
    if (bytes > maxBytes) stop(`it wrote more than ${maxBytes} bytes`);
  });
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    errors = (errors + text).slice(-MAX_ERROR_CHARS);
  });
  // A git that fails stops reading; its exit code tells more than the broken pipe.
  if (typeof input === 'string') child.stdin.on('error', () => {}).end(input, encoding);
  else pipeline(input, child.stdin).catch(() => {});

  const [code, signal] = await closed
    .catch((cause: Error) => {
      throw new WorktreeError(`Cannot run git in ${location.workTree ?? location.gitDir}: ${cause.message}`, { cause });
    })
    .finally(() => clearTimeout(timer));
  const succeeded = stopped
    ? stopAfterBytes !== undefined && bytes > stopAfterBytes
    : code === 0 || (code === 1 && options.mayFindNothing);
  if (!succeeded) throw new WorktreeError(`git ${args[0]} failed: ${stopped ?? (errors.trim() || (signal ?? code))}`);
  return Buffer.concat(output).toString(encoding);
}

const reads = new Batches<undefined, string>();

/** For a command that changes nothing, and that many worktrees of one repository may want at once. */
export const gitDeduplicated = (...call: Parameters<typeof git>): Promise<string> =>
  reads.join(JSON.stringify(call), undefined, () => git(...call));

/** For a command that prints one line, such as an object id. */
export const gitLine = async (...call: Parameters<typeof git>): Promise<string> => (await git(...call)).trim();

/** For a command that, given `-z`, prints entries and reads `entries`. File names stay in `latin1`. */
export async function gitList(location: GitLocation, args: string[], entries: string[] = []): Promise<string[]> {
  const input = entries.map((entry) => `${entry}\0`).join('');
  const output = await git(location, args, { input, encoding: 'latin1', mayFindNothing: args[0] === 'check-ignore' });
  return output.split('\0').slice(0, -1);
}

export async function findCommit(location: GitLocation, revision: string): Promise<string | undefined> {
  const args = ['rev-parse', '--quiet', '--verify', '--end-of-options', `${revision}^{commit}`];
  const found = (await gitDeduplicated(location, args, { mayFindNothing: true })).trim();
  return /^[0-9a-f]+$/.test(found) ? found : undefined;
}

/** Makes a commit that no ref names yet. Brood is its committer. */
export function commitTree(
  location: GitLocation,
  tree: string,
  parents: string[],
  message: string,
  author = BROOD_IDENTITY,
): Promise<string> {
  const config = [`user.name=${author.name}`, `user.email=${author.email}`];
  const args = ['commit-tree', tree, ...parents.flatMap((parent) => ['-p', parent])];
  return gitLine({ ...location, config }, args, { input: `${message.replaceAll('\0', '')}\n` });
}
