// Which files hold secrets: some by their name alone, others by their name and what is in them.
import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync } from 'node:fs';
import picomatch from 'picomatch';

/** No key or settings file comes near this. A larger file of such a name counts as secret unread. */
export const MAX_SECRET_BYTES = 16 * 1024 * 1024;

export interface SecretKind {
  /** `text` is in `latin1`. */
  isIn(text: string): boolean;
  /** The rest of the file, where programs need that. */
  without?(text: string): string;
}

const ALWAYS: SecretKind = { isIn: () => true };
const KEY: SecretKind = {
  isIn: (text) => /PRIVATE KEY|AGE-SECRET-KEY|"(client_secret|refresh_token|clientSecret)"/.test(text),
};

/** A value that begins with `$` names a variable. */
const CREDENTIAL_LINE =
  /^.*(PRIVATE KEY|(_auth|authident|pass(word|wd)?|token|secret|api_?key|extraheader)["']?[ \t]*[=:][ \t]*(?!["']?\$)\S).*\n?/gim;
/** Over HTTP, a user's name alone is often a token. */
const URL_CREDENTIALS = /(https?:\/\/)(?!\$)[^\s/"]+@|(\w:\/\/)[^\s/":]+:[^\s/"]+@/gi;
const withoutCredentials = (text: string) => text.replace(URL_CREDENTIALS, '$1$2').replace(CREDENTIAL_LINE, '');
export const SETTINGS: SecretKind = { isIn: (text) => withoutCredentials(text) !== text, without: withoutCredentials };

const endingIn = (...names: string[]) => new RegExp(`(^|/)(${names.join('|')})$`, 'i');
const KINDS: [RegExp, SecretKind][] = [
  [
    endingIn(
      String.raw`\.env([._-][^/]*)?|[^/]+\.env|\.envrc(\.[^/]+)?|\.dev\.vars(\.[^/]+)?|\.?secrets\.(json|toml|ya?ml)`,
      String.raw`[._]netrc|\.git-credentials|\.pgpass|\.htpasswd|\.vault-token|\.pypirc|\.s3cfg|kubeconfig`,
      String.raw`\.aws/credentials|\.docker/config\.json|\.kube/config|\.(cargo|gem)/credentials(\.toml)?`,
      String.raw`id_(rsa|dsa|ecdsa|ed25519)(_sk)?|master\.key|credentials/[^/]+\.key`,
      String.raw`[^/]+\.(p12|pfx|jks|keystore|ppk|tfvars(\.json)?|tfstate(\.backup)?)`,
    ),
    ALWAYS,
  ],
  [
    endingIn(
      String.raw`[^/]+\.(pem|key|p8)|\.ssh/[^/]+|id_[^/.]+|[^/.]+[_-](rsa|ed25519|key)`,
      String.raw`[^/]*(credentials|service.?account|client.?secret|adminsdk)[^/]*\.json`,
    ),
    KEY,
  ],
  [
    endingIn(
      String.raw`\.npmrc|\.yarnrc(\.yml)?|\.?bunfig\.toml|pip\.(conf|ini)|gradle\.properties|\.gitconfig`,
      String.raw`[^/]*\.git/(.+/)?config(\.worktree)?(\.brood-disabled)?`,
    ),
    SETTINGS,
  ],
];
const SAMPLE = /(^|[/._-])(example|sample|template|tmpl|dist)([._-][^/]*)?$/i;

/** What package managers install is public, and too much to look through before each command. */
export const INSTALLED_FOLDERS = ['node_modules', 'site-packages', '__pycache__'];
const INSTALLED = new RegExp(`(^|/)(${INSTALLED_FOLDERS.join('|')})/`);

/** The kind of secret that a file of this name may hold. `path` is from the top of a workspace or checkout. */
export function secretKindOf(path: string): SecretKind | undefined {
  const kind = KINDS.find(([pattern]) => pattern.test(path))?.[1];
  return kind && !SAMPLE.test(path) && !INSTALLED.test(path) ? kind : undefined;
}

/** Undefined unless it is a regular file of at most `maxBytes` that can be read. */
export function readRegularFile(path: string | Buffer, maxBytes = MAX_SECRET_BYTES): Buffer | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    return stats.isFile() && stats.size <= maxBytes ? readFileSync(fd) : undefined;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Whether a file in a checkout holds a secret. `name` is as git gives it, in `latin1`. */
export function isSecretFile(top: string, name: string): boolean {
  const kind = secretKindOf(name);
  if (!kind) return false;
  const path = Buffer.concat([Buffer.from(`${top}/`), Buffer.from(name, 'latin1')]);
  const content = readRegularFile(path);
  return content ? kind.isIn(content.toString('latin1')) : existsSync(path);
}

/** Matches paths against the operator's patterns. One without a slash matches at any depth, as in `.gitignore`. */
export function namedBy(patterns: string[] = []): (path: string) => boolean {
  const globs = patterns.map((pattern) => (pattern.includes('/') ? pattern.replace(/^\.?\//, '') : `**/${pattern}`));
  return globs.length > 0 ? picomatch(globs, { dot: true, nonegate: true }) : () => false;
}
