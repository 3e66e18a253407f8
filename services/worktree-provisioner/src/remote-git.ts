// The only git here that opens a connection.
import { type ExecFileException, execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { abridge, type GitRemote, shellQuoted } from '@brood/shared';

const TIMEOUT_MS = 20 * 60_000;
const MAX_ERROR_CHARS = 1000;

/** Credentials go by the environment, so they are in no command line and no file. */
function environmentFor(url: string, { scheme, host }: GitRemote): NodeJS.ProcessEnv {
  const { token, username, identityFile, knownHostsFile } = host;
  const settings = [
    ['core.hooksPath', '/dev/null'],
    // Git would send the token on to wherever a redirect leads, listed in gitHosts or not.
    ['http.followRedirects', 'false'],
    ['advice.pushUpdateRejected', 'false'],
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
    GIT_SSH_COMMAND: ssh.map(shellQuoted).join(' '),
    GIT_CONFIG_COUNT: String(settings.length),
    ...Object.fromEntries(
      settings.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}

function causeOf({ killed, stderr, message }: ExecFileException): string {
  if (killed) return 'it took too long.';
  if (stderr?.includes('could not read Username')) {
    return 'the host has no such repository, or refused the credentials. Check its token under gitHosts.';
  }
  return abridge(stderr?.trim() || message, MAX_ERROR_CHARS);
}

/** Returns a function that runs git with the host's credentials. `action` completes the error "Cannot …". */
export function remoteGit(action: string, url: string, remote: GitRemote) {
  const env = environmentFor(url, remote);
  return async (...args: string[]): Promise<string> => {
    try {
      return (await promisify(execFile)('git', args, { env, timeout: TIMEOUT_MS })).stdout;
    } catch (error) {
      throw new Error(`Cannot ${action}: ${causeOf(error as ExecFileException)}`);
    }
  };
}
