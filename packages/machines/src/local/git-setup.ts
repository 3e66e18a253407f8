/** What git needs from the home folder to work for a command: a name to commit under, and plain errors. */

import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { shellQuoted } from '@brood/shared';
import { quotedForGit } from './git-config.ts';
import { findProgram } from './system-files.ts';

type Settings = Partial<Record<'name' | 'email' | 'defaultbranch', string>>;

const BROOD = { name: 'Brood', email: 'brood@localhost' };
/** Reading a configuration takes milliseconds, unless it includes a pipe. */
const TIMEOUT_MS = 5000;
const WANTED = String.raw`^(user\.(name|email)|init\.defaultbranch)$`;

/** From the sandbox's home. It goes first on the PATH. */
export const GIT_WRAPPER_FOLDER = '.brood/bin';

/** The user that git would commit as in `cwd`, and a new repository's branch, by the configuration in that scope. */
async function readSettings(cwd: string, env: NodeJS.ProcessEnv, scope: string[]): Promise<Settings> {
  const { HOME, XDG_CONFIG_HOME } = env;
  const args = ['config', ...scope, '--includes', '-z', '--get-regexp', WANTED];
  const options = { cwd, env: { HOME, XDG_CONFIG_HOME }, timeout: TIMEOUT_MS };
  const found = await promisify(execFile)(findProgram('git') ?? 'git', args, options).catch(() => undefined);
  return Object.fromEntries([...(found?.stdout ?? '').matchAll(/\.(\w+)\n([^\0]+)/g)].map((match) => match.slice(1)));
}

/** For an unsandboxed command. These variables override any configuration, so they supply only what it lacks. */
export async function missingIdentityEnv(root: string): Promise<Record<string, string>> {
  const { name, email } = await readSettings(root, process.env, []);
  return {
    ...(!name && { GIT_AUTHOR_NAME: BROOD.name, GIT_COMMITTER_NAME: BROOD.name }),
    ...(!email && { EMAIL: BROOD.email }),
  };
}

/** A repository's own user comes before this one. Without `operatorEnv`, nothing is taken from the operator. */
export async function gitConfigFile(
  root: string,
  isWorktree: boolean,
  operatorEnv?: NodeJS.ProcessEnv,
): Promise<Record<string, string>> {
  const operators = operatorEnv && (await readSettings(root, operatorEnv, ['--global']));
  const { name, email, defaultbranch } = { ...BROOD, ...operators };
  const config = [
    `[user]\n\tname = ${quotedForGit(name)}\n\temail = ${quotedForGit(email)}\n`,
    defaultbranch ? `[init]\n\tdefaultBranch = ${quotedForGit(defaultbranch)}\n` : '',
    // Tracking is recorded in the repository's configuration, and a checkout that cannot record it fails.
    '[branch]\n\tautoSetupMerge = false\n',
    // These steps of `git gc` lock Brood's refs and the linked worktrees, which are read-only.
    '[gc]\n\tpackRefs = false\n\treflogExpire = never\n\treflogExpireUnreachable = never\n\tworktreePruneExpire = never\n',
    // Brood fills a worktree's submodules without registering them.
    isWorktree ? '[submodule]\n\tactive = .\n' : '',
  ];
  return { '.gitconfig': config.join('') };
}

/**
 * Git changes a configuration by renaming a file over it, which fails on a mount point as "Device or resource busy".
 * Deleting or renaming a branch tries that too, though it has done its work. No setting stops it, hence this script.
 * It also lets `git submodule update --init` do without registering, and `git clean` pass over Brood's own file
 * and the folders that are mount points.
 */
export function gitWrapperFile(searchPath: string[]): Record<string, string> {
  const git = searchPath.map((folder) => join(folder, 'git')).find((path) => existsSync(path));
  if (!git) return {};
  const script = `#!/bin/sh
git=${shellQuoted(git)} command= skip=
for word; do
  if [ "$skip" ]; then skip=; continue; fi
  case $word in -C | -c | --git-dir | --work-tree) skip=1 ;; -*) ;; *) command=$word; break ;; esac
done
case $command in
  branch | checkout | clean | config | init | push | remote | sparse-checkout | submodule | switch) ;;
  *) exec "$git" "$@" ;;
esac
run() { { said=$("$git" "$@" 2>&1 >&3 3>&-); status=$?; } 3>&1; }
drop() { said=$(printf '%s\\n' "$said" | grep -v "$@"); }
run "$@"
case " $* $said" in *' update '*'--init '*'Device or resource busy'*'ailed to register'*)
  for word; do shift; [ "$word" = --init ] || set -- "$@" "$word"; done
  run -c submodule.active=. "$@" ;;
esac
case $command:$status:$said in
  clean:1:*'failed to remove'*)
    drop -F -e '.brood/.gitignore: Read-only' -e '/: Device or resource busy'
    [ "$said" ] || status=0 ;;
  submodule:0:*config*'Device or resource busy'*)
    drop 'config.*Device or resource busy'
    said="\${said:+$said
}${UNREGISTERED}" ;;
  *'Device or resource busy'*'pdate of config-file failed'*)
    case $said in *'ranch is renamed'* | *'ranch is copied'*) status=0 ;; esac
    drop -e 'config.*Device or resource busy' -e 'pdate of config-file failed' ;;
  *config*'Device or resource busy'*)
    said=$(printf '%s\\n' "$said" | sed "/config.*Device or resource busy/s/.*/${READ_ONLY_ADVICE}/" | uniq) ;;
esac
[ -z "$said" ] || printf '%s\\n' "$said" >&2
exit $status
`;
  return { [join(GIT_WRAPPER_FOLDER, 'git')]: script };
}

const UNREGISTERED = 'warning: this was done, but not recorded in .git/config, which is read-only in the sandbox.';
const READ_ONLY_ADVICE =
  "error: this repository's git config is read-only in the sandbox. Use git -c KEY=VALUE, or git config --global.";
