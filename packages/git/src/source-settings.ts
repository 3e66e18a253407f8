/** What a checkout takes from the configuration of the user's own. Nothing in it is run here. */
import { homedir } from 'node:os';
import { join } from 'node:path';
import { readSmallFile, realPathOf } from './files.ts';
import { gitDirOf } from './locate-repository.ts';
import { BROOD_IDENTITY, gitDeduplicated } from './run-git.ts';

interface From {
  gitDir: string;
  /** The top of the checkout. */
  origin?: string;
}

export interface Settings {
  name: string;
  email: string;
  /** `isOperators`: it is set in the home folder, which no agent can have written. */
  hooksPath?: { path: string; isOperators: boolean };
  sparse?: { patterns: string; isCone: boolean };
  /** The ignore rules that are in no `.gitignore`. */
  exclude: string;
}

const WANTED = String.raw`^(user\.(name|email)|core\.(hookspath|excludesfile|sparsecheckout(cone)?))$`;

const expandHome = (path: string) => path.replace(/^~(?=\/)/, homedir());

export async function readSettings({ gitDir, origin }: From): Promise<Settings> {
  // A linked worktree has settings of its own. It may be gone by the time of a restore.
  const ownGitDir = (origin && (await gitDirOf(origin).catch(() => undefined))) || gitDir;
  const args = ['config', '-z', '--show-scope', '--get-regexp', WANTED];
  const found = await gitDeduplicated({ gitDir: ownGitDir, withUserConfig: true }, args, { mayFindNothing: true });
  const entries = [...found.matchAll(/(\w+)\0([^\n\0]+)(?:\n([^\0]*))?\0/g)]
    .map(([, scope, key, value = 'true']) => ({ scope, key, value }))
    .filter(({ scope }) => scope !== 'command');
  const last = (key: string, scope?: string) =>
    entries.findLast((entry) => entry.key === key && entry.scope === (scope ?? entry.scope));
  const isOn = (key: string) => /^(true|yes|on|1)$/i.test(last(key)?.value ?? '');

  // Only the operator may name a file whose text reaches the child.
  const ignoreFile = await realPathOf(
    expandHome(
      last('core.excludesfile', 'global')?.value ?? join(process.env.XDG_CONFIG_HOME || '~/.config', 'git/ignore'),
    ),
  );
  const [ignored = '', excluded = '', patterns] = await Promise.all([
    ignoreFile && readSmallFile(ignoreFile),
    readSmallFile(join(gitDir, 'info/exclude')),
    isOn('core.sparsecheckout') ? readSmallFile(join(ownGitDir, 'info/sparse-checkout')) : undefined,
  ]);
  const hooks = last('core.hookspath');
  return {
    name: last('user.name')?.value || BROOD_IDENTITY.name,
    email: last('user.email')?.value || BROOD_IDENTITY.email,
    hooksPath: hooks && { path: expandHome(hooks.value), isOperators: hooks.scope === 'global' },
    sparse: patterns === undefined ? undefined : { patterns, isCone: isOn('core.sparsecheckoutcone') },
    exclude: [ignored, excluded].map((rules) => `${rules.replace(/^\uFEFF/, '')}\n`).join(''),
  };
}
