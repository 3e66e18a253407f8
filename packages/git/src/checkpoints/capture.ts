/** Reads a person's checkout into a draft checkpoint. It writes nothing there, and runs no command configured there. */
import { randomBytes } from 'node:crypto';
import { constants } from 'node:fs';
import { access, link, lstat, mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isSecretFile } from '@brood/machines';
import { ignoring, messageOf } from '@brood/shared';
import { listSome } from '../errors.ts';
import { entryAt, isUnder, nameAsText, readSmallFile, textAsName, within } from '../files.ts';
import { makeGitDir } from '../git-dir.ts';
import { OPERATION_FILES, readHistory } from '../history.ts';
import { INDEX_FILES, linkGitFiles } from '../link-git-files.ts';
import { locateAt } from '../locate-repository.ts';
import { openRepository } from '../repository.ts';
import { type GitLocation, gitLine, gitList } from '../run-git.ts';
import { readSettings } from '../source-settings.ts';
import { listChanges, SUBMODULE_MODE, stageChanges, updateIndex, writeTree } from '../working-files.ts';
import { type Checkpoint, SAVED_INDEX } from './checkpoint.ts';

/** Larger files are data or build output, and would be read again before every turn. */
const MAX_FILE_BYTES = 50 * 1024 * 1024;
/** Keep a checkpoint to seconds where something like `node_modules` is not ignored. */
const MAX_UNTRACKED = { files: 10_000, bytes: 500 * 1024 * 1024 };

const CONFIG = '[core]\n\tbare = false\n\tsplitIndex = false\n';
/** Overrides every `.gitattributes`, so that files are stored and restored byte for byte. */
const NO_CONVERSION = '* -text -filter -ident -working-tree-encoding\n';

export interface CaptureRequest extends Pick<Checkpoint, 'reason' | 'runId' | 'group'> {
  store: string;
  top: string;
  /** The folder that may be changed. Untracked files elsewhere in the checkout are not read. */
  root: string;
  /** Secret files and folders, as real paths. */
  hidden: string[];
  /** It is for a copy that agents can read, so it leaves out the likes of `.env` too. */
  withoutSecretFiles?: boolean;
  /** Files to save if they exist, even if they are ignored or over a limit. */
  required?: ReadonlySet<string>;
}

export interface Draft {
  checkpoint: Checkpoint;
  location: GitLocation & { workTree: string };
  /** The repository, if it could be read. */
  source?: GitLocation;
}

/** The draft is deleted afterwards, unless `use` has moved it. */
export async function withDraft<T>(request: CaptureRequest, use: (draft: Draft) => Promise<T>): Promise<T> {
  const [id, createdAt] = [randomBytes(4).toString('hex'), Date.now()];
  const { store, top, reason, runId, group } = request;
  const gitDir = join(store, `draft-${id}`);
  const location = { gitDir, workTree: top, indexFile: join(gitDir, 'index') };
  const discard = () => rm(gitDir, { recursive: true, force: true });
  await mkdir(store, { recursive: true, mode: 0o700 });
  try {
    const warnings: string[] = [];
    const read = await readRepository(location).catch(async (error) => {
      // The files are what cannot be had again, so they are saved whatever the state of the repository.
      warnings.push(`It has the files only, since git could not read the repository: ${messageOf(error)}`);
      await discard();
      await initDraft(gitDir, gitDir, 'sha1', '');
      return undefined;
    });
    const files = await readFiles(location, request, read?.index ?? { names: [], submodules: [] }, warnings);
    await rm(location.indexFile, { force: true });
    const checkpoint = { id, createdAt, top, reason, runId, group, repository: read?.state, ...files, warnings };
    return await use({ checkpoint, location, source: read?.source });
  } finally {
    await discard();
  }
}

async function initDraft(gitDir: string, sourceGitDir: string, format: string, exclude: string): Promise<void> {
  await makeGitDir(gitDir, sourceGitDir, '0'.repeat(format === 'sha256' ? 64 : 40), CONFIG);
  await writeFile(join(gitDir, 'info/attributes'), NO_CONVERSION);
  await writeFile(join(gitDir, 'info/exclude'), exclude);
}

async function readRepository(draft: Draft['location']) {
  const { gitDir, originGitDir: ownGitDir } = await locateAt(draft.workTree);
  const source = await openRepository(gitDir);
  const [format, history, { exclude }, operation] = await Promise.all([
    gitLine({ gitDir }, ['rev-parse', '--show-object-format']),
    readHistory({ gitDir: ownGitDir }, ['refs/heads', 'refs/stash']),
    readSettings({ gitDir, origin: draft.workTree }),
    readOperation(ownGitDir),
  ]);
  // Children's branches come and go, and have snapshots of their own.
  const refs = Object.entries(history.refs).filter(
    ([ref]) => ref === history.head || !isUnder('refs/heads/brood', ref),
  );
  await initDraft(draft.gitDir, gitDir, format, exclude);
  await linkGitFiles(ownGitDir, draft.gitDir, [INDEX_FILES]);
  await link(join(draft.gitDir, 'index'), join(draft.gitDir, SAVED_INDEX)).catch(ignoring('ENOENT'));
  const { staged, ...index } = await readIndex(draft);
  return { source, index, state: { ...history, refs: Object.fromEntries(refs), ownGitDir, staged, operation } };
}

async function readOperation(ownGitDir: string): Promise<Record<string, string>> {
  const texts = await Promise.all(OPERATION_FILES.map((name) => readSmallFile(join(ownGitDir, name))));
  return Object.fromEntries(
    OPERATION_FILES.flatMap((name, at) => (texts[at] === undefined ? [] : [[name, texts[at]]])),
  );
}

interface Index {
  names: string[];
  submodules: string[];
}

/** Works on the draft's copy of the index, whose timestamps tell which files need not be read. */
async function readIndex(draft: Draft['location']): Promise<Index & { staged: string }> {
  const index: Index = { names: [], submodules: [] };
  const [flagged, unmerged, ours]: [string[], string[], string[]] = [[], [], []];
  // Each entry is "TAG MODE OBJECT STAGE\tNAME".
  for (const entry of await gitList(draft, ['ls-files', '-z', '--stage', '-v'])) {
    const tab = entry.indexOf('\t');
    const [name, stage] = [entry.slice(tab + 1), entry[tab - 1]];
    index.names.push(name);
    if (entry.startsWith(SUBMODULE_MODE, 2) && '02'.includes(stage ?? '')) index.submodules.push(name);
    if (stage !== '0') unmerged.push(name);
    else if (entry[0] !== 'H') flagged.push(name);
    if (stage === '2') ours.push(`${entry.slice(2, tab - 2)}\t${name}`);
  }
  await updateIndex(draft, ['--force-remove'], unmerged);
  if (ours.length > 0) await gitList(draft, ['update-index', '-z', '--index-info'], ours);
  // These flags hide a person's local edits from git, but do not protect them. Most of a sparse checkout is not there.
  const unhidden = await reachable(draft.workTree, flagged);
  for (const flag of ['--no-assume-unchanged', '--no-skip-worktree']) await updateIndex(draft, [flag], unhidden);
  return { ...index, staged: await writeTree(draft) };
}

const depthOf = (name: string): number => name.split('/').length;

async function readFiles(draft: Draft['location'], request: CaptureRequest, index: Index, warnings: string[]) {
  const { top, root, hidden, required = new Set() } = request;
  const scope = textAsName(within(top, root) ?? '');
  const found = await listChanges(draft, index.submodules, join(draft.gitDir, 'info/exclude'), nameAsText(scope));
  const secrets = hidden.flatMap((path) => within(top, path) || []).map(textAsName);
  const secretFiles = new Set(
    request.withoutSecretFiles ? [...found.changed, ...found.untracked].filter((name) => isSecretFile(top, name)) : [],
  );
  const isSecret = (name: string) => secretFiles.has(name) || secrets.some((secret) => isUnder(secret, name));
  const skipped: string[] = [];

  /** Undefined for what cannot be saved. */
  async function sizeOf(name: string): Promise<number | undefined> {
    const path = Buffer.concat([Buffer.from(`${top}/`), Buffer.from(name, 'latin1')]);
    try {
      const entry = await lstat(path);
      if (entry.isSymbolicLink()) return 0;
      await access(path, constants.R_OK);
      if (entry.isFile() && (entry.size <= MAX_FILE_BYTES || required.has(name))) return entry.size;
      if (entry.isDirectory()) return undefined;
    } catch (error) {
      if (['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    }
    skipped.push(name);
    return undefined;
  }
  async function savable(names: string[]) {
    const wanted = names.filter((name) => !isSecret(name));
    const sizes = await Promise.all(wanted.map(sizeOf));
    return wanted.flatMap((name, at) => (sizes[at] === undefined ? [] : { name, bytes: sizes[at] }));
  }

  const tracked = new Set(required.size > 0 ? index.names : []);
  const extra = await reachable(
    top,
    [...required].filter((name) => !tracked.has(name)),
  );
  // What a person wrote tends to lie nearer the top than what a tool installed.
  const untracked = found.untracked
    .filter((name) => !required.has(name) && !isSecret(name))
    .sort((a, b) => depthOf(a) - depthOf(b));
  const candidates = await savable(untracked.slice(0, MAX_UNTRACKED.files));
  let total = 0;
  const taken = candidates.filter(({ bytes }) => {
    total += bytes;
    return total <= MAX_UNTRACKED.bytes;
  });
  const isPartial = untracked.length > MAX_UNTRACKED.files || taken.length < candidates.length;
  const files = await stageChanges(draft, {
    deleted: found.deleted,
    changed: (await savable(found.changed)).map(({ name }) => name),
    untracked: [...taken, ...(await savable(extra))].map(({ name }) => name),
  });

  if (skipped.length > 0)
    warnings.push(`It lacks files too large or unreadable: ${listSome(skipped.map(nameAsText))}.`);
  if (isPartial) warnings.push(`It has ${taken.length} of ${untracked.length} untracked files, so undo deletes none.`);
  const nested = [...index.submodules, ...found.nested.map((name) => name.slice(0, -1))];
  return {
    files,
    scope,
    leftOut: [...secrets, ...secretFiles, ...skipped],
    nested: nested.filter((name) => !isSecret(name)),
    ...(isPartial && { isPartial }),
  };
}

/** The names that have only real folders above them. Git refuses any other. */
async function reachable(top: string, names: string[]): Promise<string[]> {
  const known = new Map<string, boolean>([['', true]]);
  async function isFolder(name: string): Promise<boolean> {
    if (!known.has(name)) {
      const isReal = (await isFolder(parentOf(name))) && (await entryAt(join(top, nameAsText(name))))?.isDirectory();
      known.set(name, Boolean(isReal));
    }
    return known.get(name) ?? false;
  }
  const found: string[] = [];
  for (const name of names) if (await isFolder(parentOf(name))) found.push(name);
  return found;
}

const parentOf = (name: string): string => name.slice(0, Math.max(name.lastIndexOf('/'), 0));
