import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname } from 'node:path';
import { probeHostWrapper } from './bubblewrap.ts';
import { missingIdentityEnv } from './git-setup.ts';
import { type Dependencies, pythonEnv } from './layers.ts';
import type { Launch } from './process.ts';
import { operatorPath } from './toolchains/find-toolchains.ts';
import { findVersionManagers } from './toolchains/version-managers.ts';

export const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Makes programs non-interactive. */
export const COMMON_ENV = {
  TERM: 'dumb',
  NO_COLOR: '1',
  GIT_TERMINAL_PROMPT: '0',
  GIT_EDITOR: 'true',
  npm_config_update_notifier: 'false',
};

/** Says how to start a command. Adds the descriptors it opens to `descriptors`, for the caller to close. */
export type Launcher = (command: string, workdir: string, descriptors: number[]) => Launch;

export async function hostLauncher(root = '/', dependencies?: Dependencies): Promise<Launcher> {
  const wrapper = await probeHostWrapper();
  const { HOME, USER, LOGNAME, LANG, TZ, TMPDIR } = process.env;
  const searchPath = [...operatorPath(process.env), dirname(process.execPath), SYSTEM_PATH];
  const toolchains = findVersionManagers(process.env, HOME || homedir()).env;
  const env = {
    ...COMMON_ENV,
    ...toolchains,
    ...(await missingIdentityEnv(root)),
    HOME,
    USER,
    LOGNAME,
    LANG,
    TZ,
    TMPDIR,
    // Such a process can read the admin's token, so the `brood` command must know not to decide approvals for it.
    STARTED_BY_BROOD: '1',
  };
  return (command, cwd) => {
    const python = pythonEnv(dependencies, root, cwd);
    const PATH = [...python.searchPath, ...searchPath].join(delimiter);
    return { argv: [...wrapper, ...shell(command)], cwd, env: { ...env, ...python.env, PATH } };
  };
}

export function shell(command: string): string[] {
  // Bash reads ~/.bashrc when its input is a socket, and that is where people export their keys.
  return [...(existsSync('/bin/bash') ? ['/bin/bash', '--norc'] : ['/bin/sh']), '-c', '--', command];
}
