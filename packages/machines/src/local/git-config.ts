/** Tells a repository's harmless settings from those that could name a program. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { findProgram } from './system-files.ts';

/** What everyday commands record. Git has too many settings that name a program to list those instead. */
const HARMLESS = new RegExp(
  `^(${[
    String.raw`core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)`,
    String.raw`core\.(autocrlf|safecrlf|eol|quotepath|longpaths|sharedrepository|untrackedcache|sparsecheckout(cone)?)`,
    String.raw`remote\..+\.(url|pushurl|fetch|push|mirror|prune|tagopt|promisor|partialclonefilter)`,
    String.raw`submodule\.(.+\.)?(url|active|branch)`,
    String.raw`(commit|tag)\.gpgsign|gc\.auto|rebase\.auto\w+|merge\.(ff|conflictstyle)|lfs\.(repositoryformatversion|.+\.access)`,
    String.raw`(user|branch|extensions|index|pull|push|fetch|rerere|advice|color)\..+`,
  ].join('|')})$`,
);

/** The text is in `latin1`, so that any bytes survive. A key that stands alone has no value. */
export interface Setting {
  key: string;
  value?: string;
}

export const isHarmless = ({ key }: Setting): boolean => HARMLESS.test(key);

export const quotedForGit = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;

/** Undefined if git cannot read it, or it has more than a megabyte of settings. */
export async function parseConfig(content: Buffer): Promise<Setting[] | undefined> {
  const args = ['config', '--file', '-', '--no-includes', '--list', '-z'];
  const running = promisify(execFile)(findProgram('git') ?? 'git', args, { cwd: '/', env: {}, encoding: 'latin1' });
  // Git stops reading at a bad line, which its exit code reports.
  running.child.stdin?.on('error', () => {}).end(content);
  const listed = await running.catch(() => undefined);
  return (
    listed && [...listed.stdout.matchAll(/([^\0\n]+)(?:\n([^\0]*))?\0/g)].map(([, key = '', value]) => ({ key, value }))
  );
}

export function formatConfig(settings: Setting[]): Buffer {
  const lines = settings.map(({ key, value }) => {
    const [section, ...subsection] = key.split('.');
    const name = subsection.pop();
    const header = subsection.length > 0 ? `${section} ${quotedForGit(subsection.join('.'))}` : section;
    return `[${header}]\n\t${name}${value === undefined ? '' : ` = ${quotedForGit(value)}`}\n`;
  });
  return Buffer.from(lines.join(''), 'latin1');
}
