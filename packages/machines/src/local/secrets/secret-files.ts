// Decides which secret files one machine hides: all but those that are named, committed, or of its own making.
import { chmodSync } from 'node:fs';
import { join, relative } from 'node:path';
import { inFolder } from '../file-ref.ts';
import { isWithin, resolveSymlinks, statsOf } from '../paths.ts';
import { GitIndexes } from './git-index.ts';
import { namedBy, readRegularFile, type SecretKind, secretKindOf } from './kinds.ts';
import { type Candidate, type Scan, scanFolder } from './scan.ts';
import { type WrittenOptions, WrittenSecrets } from './written-secrets.ts';

/** File times come from a clock that may lag by this much. */
const FILE_CLOCK_LAG_MS = 10;
/** A server may run for hours, and what appears in that time is more likely a person's. */
const BACKGROUND_WRITES_MS = 30_000;

/** Each round finds the locked folders one level further in. */
const MAX_UNLOCKS = 8;

export const SECRET_ADVICE = 'An operator can name it in sandbox.allowSecretFiles.';

export interface SecretOptions {
  /** Patterns for those that stay visible. */
  allow?: string[];
  /** Folders besides root that are looked through. */
  alsoIn?: string[];
  written?: WrittenOptions;
}

export interface HiddenFile extends Candidate {
  /** Changes with the file. */
  version: string;
}

export interface Secrets extends Omit<Scan, 'files'> {
  files: HiddenFile[];
}

/** What is needed of the machine's access policy. */
interface Policy {
  root: string;
  rules: { path: string; access: string }[];
  accessAt(realPath: string): string | undefined;
}

interface Verdict {
  version: string;
  isHidden: boolean;
  digest?: string;
}

export class SecretFiles {
  readonly #policy: Policy;
  readonly #options: SecretOptions;
  readonly #verdicts = new Map<string, Verdict>();
  /** No command can have changed these, whenever they changed. */
  readonly #everHidden = new Set<string>();
  readonly #written: WrittenSecrets;
  /** When commands ran. */
  readonly #periods: { from: number; to: number }[] = [];
  #isAllowed: ((path: string) => boolean) | undefined;
  #cachedTops: string[] | undefined;

  constructor(policy: Policy, options: SecretOptions) {
    this.#policy = policy;
    this.#options = options;
    this.#written = new WrittenSecrets(options.written);
  }

  get #tops(): string[] {
    this.#cachedTops ??= [this.#policy.root, ...(this.#options.alsoIn ?? []).map((path) => resolveSymlinks(path))];
    return this.#cachedTops;
  }

  /** For a file operation, which pays nothing unless the name is a secret's. `askedAs` may be a link to it. */
  hides(realPath: string, askedAs = realPath): boolean {
    return [...new Set([realPath, askedAs])].some((path) => {
      const kind = this.#kindOf(path);
      return kind && this.#judge({ path, kind }, realPath, new GitIndexes());
    });
  }

  /** Looks through its folders, and through `gitFolders`, which are those outside root that a command gets. */
  async scan({ gitFolders = [] as string[], isWhole = false } = {}, unlocksLeft = MAX_UNLOCKS): Promise<Scan> {
    const hidden = this.#policy.rules.filter(({ access }) => access === 'hidden').map(({ path }) => path);
    const skipped = new Set(['/proc', '/sys', '/dev', ...hidden]);
    const scans = await Promise.all([
      ...this.#tops.map((top) => scanFolder(top, skipped, { isWhole })),
      ...gitFolders.map((folder) => scanFolder(folder, skipped, { isGit: true })),
    ]);
    const locked = scans.flatMap((scan) => scan.locked);
    const unlocked = locked.filter(
      (path) => unlocksLeft > 0 && !hidden.some((one) => isWithin(path, one)) && this.#unlock(path),
    );
    if (unlocked.length > 0) return this.scan({ gitFolders, isWhole }, unlocksLeft - 1);
    return { files: scans.flatMap((scan) => scan.files), checkouts: scans.flatMap((scan) => scan.checkouts), locked };
  }

  /** What the next command must not see. */
  async find(gitFolders: string[] = []): Promise<Secrets> {
    const { files: candidates, checkouts, locked } = await this.scan({ gitFolders });
    const isSeen = (path: string) =>
      (this.#policy.accessAt(path) ?? (gitFolders.some((top) => isWithin(top, path)) || 'hidden')) !== 'hidden';
    const indexes = new GitIndexes();
    const files = candidates
      .filter(({ path }) => !this.#isNamed(path))
      .flatMap((file) => {
        const realPath = resolveSymlinks(file.path);
        return (isSeen(realPath) && this.#judge(file, realPath, indexes)) || [];
      });
    return {
      files: [...new Map(files.map((file) => [file.path, file])).values()],
      checkouts,
      locked: locked.filter(isSeen),
    };
  }

  /** Call it before a file tool writes. */
  noteWrite(realPath: string, content: string | Buffer): void {
    if (this.#kindOf(realPath)) this.#written.add(this.#written.digestOf(content));
  }

  /** A secret file that appears from now until the returned function is called is the command's own. */
  noteCommand(isBackground: boolean): () => void {
    const now = Date.now();
    const period = { from: now - FILE_CLOCK_LAG_MS, to: isBackground ? now + BACKGROUND_WRITES_MS : Infinity };
    this.#periods.push(period);
    return () => {
      period.to = Math.min(period.to, Date.now());
    };
  }

  /** Records what the last commands wrote, for later turns. If that fails, those files are hidden from then on. */
  async close(): Promise<void> {
    if (this.#periods.length > 0 && this.#options.written) await this.find().catch(() => {});
    this.#periods.length = 0;
  }

  #isWhileCommandRan(timeMs: number): boolean {
    return this.#periods.some(({ from, to }) => from <= timeMs && timeMs <= to);
  }

  /** A folder that cannot be listed is hidden whole, so one that a command has locked would be lost to the run. */
  #unlock(path: string): boolean {
    const stats = statsOf(path);
    if (!stats || !this.#isWhileCommandRan(stats.ctimeMs)) return false;
    return inFolder(path, (folder) => chmodSync(folder, (stats.mode & 0o7777) | 0o500));
  }

  #nameOf(path: string): string | undefined {
    const top = this.#tops.find((folder) => isWithin(folder, path));
    return top && relative(top, path);
  }

  #kindOf(path: string): SecretKind | undefined {
    const kind = secretKindOf(this.#nameOf(path) ?? '');
    return kind && !this.#isNamed(path) ? kind : undefined;
  }

  #isNamed(path: string): boolean {
    this.#isAllowed ??= namedBy(this.#options.allow);
    return this.#isAllowed(this.#nameOf(path) ?? path);
  }

  /** The file at `path`, which a name leads to, if it is hidden. */
  #judge({ path: name, kind }: Candidate, path: string, indexes: GitIndexes): HiddenFile | undefined {
    const stats = statsOf(path);
    if (!stats?.isFile() || this.#isNamed(path)) return undefined;
    const version = `${stats.ino} ${stats.ctimeMs} ${stats.size}`;
    let verdict = this.#verdicts.get(name);
    if (verdict?.version !== version) {
      const content = readRegularFile(path);
      const digest = content && this.#written.digestOf(content);
      const isHidden = !content || (kind.isIn(content.toString('latin1')) && !indexes.hasContent(path, content));
      const isOwn = !this.#everHidden.has(path) && this.#isWhileCommandRan(stats.ctimeMs);
      if (digest && isHidden && isOwn) this.#written.add(digest);
      verdict = { version, digest, isHidden: isHidden && !isOwn };
      this.#verdicts.set(name, verdict);
    }
    if (!verdict.isHidden || (verdict.digest && this.#written.has(verdict.digest))) return undefined;
    this.#everHidden.add(path);
    // A command can make a link of any name, so a link's name must not decide what is shown of its target.
    return { path, kind: name === path ? kind : { isIn: kind.isIn }, version };
  }
}

/** Tells whether a sandbox in `root` hides a file, which is named as git gives it, in `latin1`. */
export function hiddenIn(root: string, options: SecretOptions): (name: string) => boolean {
  const secrets = new SecretFiles({ root, rules: [], accessAt: () => undefined }, options);
  return (name) => secrets.hides(join(root, Buffer.from(name, 'latin1').toString()));
}
