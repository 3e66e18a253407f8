import { existsSync } from 'node:fs';
import { delimiter, dirname, relative } from 'node:path';
import type { AccessPolicy } from './access-policy.ts';
import { IN_NEW_SESSION, ISOLATION, probeHostWrapper, probeSandbox } from './bubblewrap.ts';
import { planMounts } from './mounts.ts';
import { isWithin } from './paths.ts';
import type { Launch } from './process.ts';
import { findSystemFiles, NODE_LINKS_FOLDER, type SystemFiles } from './system-files.ts';

/** Each scratch folder is memory. This is room for a package cache or a compiler's temporary files. */
const SCRATCH_BYTES = 2 * 1024 ** 3;
const SANDBOX_HOME = '/run/brood/home';
const SYSTEM_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Makes programs non-interactive, and lets git commit without configuration. */
export const COMMON_ENV = {
  TERM: 'dumb',
  NO_COLOR: '1',
  GIT_TERMINAL_PROMPT: '0',
  GIT_EDITOR: 'true',
  GIT_AUTHOR_NAME: 'Brood',
  GIT_AUTHOR_EMAIL: 'brood@localhost',
  GIT_COMMITTER_NAME: 'Brood',
  GIT_COMMITTER_EMAIL: 'brood@localhost',
  npm_config_update_notifier: 'false',
};

/** Says how to start a command. Adds the descriptors it opens to `descriptors`, for the caller to close. */
export type Launcher = (command: string, workdir: string, descriptors: number[]) => Launch;

let system: SystemFiles | undefined;

export async function sandboxLauncher(policy: AccessPolicy, network: boolean): Promise<Launcher> {
  const probe = await probeSandbox();
  if (probe.problem !== undefined) throw new Error(probe.problem);
  return (command, workdir, descriptors) => {
    system ??= findSystemFiles();
    const mounts = planMounts(policy, system, descriptors);
    return {
      argv: [
        probe.program,
        ...ISOLATION,
        ...(network ? [] : ['--unshare-net']),
        ...['/tmp', SANDBOX_HOME].flatMap((path) => ['--size', `${SCRATCH_BYTES}`, '--tmpfs', path]),
        ...system.links.flatMap(({ path, target }) => ['--symlink', target, path]),
        ...mounts.args,
        ...['--proc', '/proc', '--dev', '/dev'],
        // So that a write to the wrong place fails, rather than vanishes.
        ...['--remount-ro', '/'],
        ...['--chdir', workdir],
        ...IN_NEW_SESSION,
        ...ignoringHiddenFiles(policy),
        ...shell(command),
      ],
      cwd: '/',
      env: {
        ...COMMON_ENV,
        PATH: `${NODE_LINKS_FOLDER}:${SYSTEM_PATH}`,
        HOME: SANDBOX_HOME,
        LANG: 'C.UTF-8',
        // A mounted workspace often belongs to another user, and git would refuse it.
        GIT_CONFIG_COUNT: '1',
        GIT_CONFIG_KEY_0: 'safe.directory',
        GIT_CONFIG_VALUE_0: '*',
        // Otherwise npm retries for over a minute before it says that there is no network.
        ...(!network && { npm_config_offline: 'true' }),
      },
      afterEnd: mounts.afterEnd,
    };
  };
}

export async function hostLauncher(): Promise<Launcher> {
  const wrapper = await probeHostWrapper();
  const { PATH = SYSTEM_PATH, HOME, USER, LOGNAME, LANG, TZ, TMPDIR } = process.env;
  const path = [dirname(process.execPath), PATH].join(delimiter);
  const env = { ...COMMON_ENV, PATH: path, HOME, USER, LOGNAME, LANG, TZ, TMPDIR };
  return (command, cwd) => ({ argv: [...wrapper, ...shell(command)], cwd, env });
}

function shell(command: string): string[] {
  // Bash reads ~/.bashrc when its input is a socket, and that is where people export their keys.
  return [...(existsSync('/bin/bash') ? ['/bin/bash', '--norc'] : ['/bin/sh']), '-c', '--', command];
}

/** Lists hidden files in git's own ignore file, or `git add -A` would fail on the placeholders mounted over them. */
function ignoringHiddenFiles({ root, rules }: AccessPolicy): string[] {
  const patterns = rules
    .filter(({ path, access }) => access === 'hidden' && isWithin(root, path))
    .map(({ path }) => `/${relative(root, path).replace(/[\\*?[ ]/g, '\\$&')}\n`);
  if (patterns.length === 0) return [];
  const script = 'mkdir -p ~/.config/git && printf %s "$0" > ~/.config/git/ignore && exec "$@"';
  return ['/bin/sh', '-c', script, patterns.join('')];
}
