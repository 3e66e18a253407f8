// The only git here that opens a connection.
import { type ExecFileException, execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { abridge, backoffMs, type GitRemote } from '@brood/shared';
import { namesIn } from './git/files.ts';

const FETCH_TIMEOUT_MS = 20 * 60_000;
/** Another replica may be moving the same refs. */
const FETCH_ATTEMPTS = 4;
const FETCH_RETRY = { minDelayMs: 150, maxDelayMs: 1000 };
const MAX_ERROR_CHARS = 1000;
/** The children's branches are the clone's own, whatever the remote has under that name. */
const REFSPECS = ['+refs/heads/*:refs/heads/*', '^refs/heads/brood', '^refs/heads/brood/*', '+refs/tags/*:refs/tags/*'];
const FETCH = ['fetch', '--quiet', '--prune', '--no-write-fetch-head', '--no-recurse-submodules'];

const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/** Credentials go by the environment, so they are in no command line and no file. */
function environmentFor(url: string, { scheme, host }: GitRemote): NodeJS.ProcessEnv {
  const { token, username, identityFile, knownHostsFile } = host;
  const settings = [
    ['core.hooksPath', '/dev/null'],
    // Git would send the token on to wherever a redirect leads, listed in gitHosts or not.
    ['http.followRedirects', 'false'],
    ['gc.auto', '0'],
    ['maintenance.auto', 'false'],
  ];
  if (token && scheme !== 'ssh') {
    settings.push([
      `http.${new URL(url).origin}/.extraHeader`,
      `Authorization: Basic ${Buffer.from(`${username}:${token}`).toString('base64')}`,
    ]);
  }
  const ssh = [
    ...['ssh', '-F', '/dev/null', '-o', 'BatchMode=yes', '-o', 'StrictHostKeyChecking=yes', '-o', 'IdentitiesOnly=yes'],
    ...['-o', 'IdentityAgent=none', '-i', identityFile ?? '/dev/null'],
    ...(knownHostsFile ? ['-o', `UserKnownHostsFile="${knownHostsFile}"`] : []),
  ];
  const { PATH, GIT_SSL_CAINFO, https_proxy, HTTPS_PROXY, no_proxy, NO_PROXY } = process.env;
  return {
    ...{ PATH, GIT_SSL_CAINFO, https_proxy, HTTPS_PROXY, no_proxy, NO_PROXY },
    LC_ALL: 'C',
    GIT_CONFIG_NOSYSTEM: '1',
    GIT_TERMINAL_PROMPT: '0',
    GIT_ALLOW_PROTOCOL: scheme,
    GIT_SSH_COMMAND: ssh.map(quoted).join(' '),
    GIT_CONFIG_COUNT: String(settings.length),
    ...Object.fromEntries(
      settings.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}

/** A git that is still writing there can make this fail, which costs only space. */
const discard = (draft: string) => rm(draft, { recursive: true, force: true, maxRetries: 5 }).catch(() => {});

function causeOf({ killed, stderr, message }: ExecFileException): string {
  if (killed) return 'it took too long.';
  if (stderr?.includes('could not read Username')) {
    return 'the host has no such repository, or refused the credentials. Check its token under gitHosts.';
  }
  return abridge(stderr?.trim() || message, MAX_ERROR_CHARS);
}

/** Makes the bare clone at `path`, or brings it up to date. */
export async function fetchClone(path: string, url: string, remote: GitRemote): Promise<void> {
  const env = environmentFor(url, remote);
  const git = async (...args: string[]): Promise<string> => {
    try {
      return (await promisify(execFile)('git', args, { env, timeout: FETCH_TIMEOUT_MS })).stdout;
    } catch (error) {
      throw new Error(`Cannot fetch ${url}: ${causeOf(error as ExecFileException)}`);
    }
  };
  const fetchInto = async (gitDir: string) => {
    const head = /^ref: (\S+)\tHEAD$/m.exec(
      await git('--git-dir', gitDir, 'ls-remote', '--symref', '--', url, 'HEAD'),
    )?.[1];
    await git('--git-dir', gitDir, ...FETCH, '--', url, ...REFSPECS);
    if (head?.startsWith('refs/heads/')) await git('--git-dir', gitDir, 'symbolic-ref', 'HEAD', head);
  };

  for (let attempt = 1; existsSync(path); attempt++) {
    try {
      return await fetchInto(path);
    } catch (error) {
      if (attempt === FETCH_ATTEMPTS || !/cannot lock|\.lock'/.test(String(error))) throw error;
      await sleep(backoffMs(attempt, FETCH_RETRY));
    }
  }
  // The first clone is built in a draft folder and renamed into place. If another replica's gets there first, use that.
  await mkdir(dirname(path), { recursive: true });
  const draft = await mkdtemp(`${path}.draft-`);
  try {
    await git('init', '--quiet', '--bare', '--template=', draft);
    await fetchInto(draft);
    await rename(draft, path);
  } catch (error) {
    await discard(draft);
    if (!existsSync(path)) throw error;
  }
  // Every other draft, a killed replica's or a slower one's, is now of no use.
  await discardDrafts(path);
}

export async function discardDrafts(path: string): Promise<void> {
  const names = (await namesIn(dirname(path))) ?? [];
  const drafts = names.filter((name) => name.startsWith(`${basename(path)}.draft-`));
  await Promise.all(drafts.map((name) => discard(join(dirname(path), name))));
}
