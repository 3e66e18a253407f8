import {
  type Checkpoint,
  type CheckpointList,
  listCheckpoints,
  listSome,
  nameAsText,
  type Restored,
  undo as restore,
} from '@brood/git';
import { checkpointsFolder, prepareDataDir } from '@brood/service/data-folder';
import { duration, pluralise } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

interface Flags {
  data?: string;
  json?: boolean;
  list?: boolean;
  dryRun?: boolean;
}

const SHORT_COMMIT_CHARS = 12;

const shortCommit = (commit: string | undefined) => commit?.slice(0, SHORT_COMMIT_CHARS) ?? 'nothing';
const ageOf = ({ createdAt }: Checkpoint) => `${duration(Date.now() - createdAt)} ago`;

function viewOf({ id, createdAt, reason, repository, warnings }: Checkpoint) {
  const head = repository && nameAsText(repository.head).replace(/^refs\/heads\//, '');
  return { id, createdAt, before: reason, head, warnings };
}

function printList({ checkpoints }: CheckpointList): void {
  const rows = checkpoints.map((checkpoint) => {
    const { id, createdAt, before, head = '-' } = viewOf(checkpoint);
    const taken = process.stdout.isTTY ? ageOf(checkpoint) : new Date(createdAt).toISOString();
    return [id, taken, oneLine(head), oneLine(before)];
  });
  printTable(['CHECKPOINT', 'TAKEN', 'HEAD', 'BEFORE'], rows);
}

function printRestored(restored: Restored): void {
  const { checkpoint, savedAs, switchedTo, stashEntries } = restored;
  const line = (verb: string, what: string) => console.log(`  ${verb.padEnd(8)} ${oneLine(what)}`);
  const title = `checkpoint ${checkpoint.id}, taken ${ageOf(checkpoint)} before ${oneLine(checkpoint.reason)}`;
  console.log(`${savedAs ? 'Restored' : 'Would restore'} ${title}`);
  if (switchedTo) line('HEAD', switchedTo);
  for (const { branch, from, to } of restored.branches)
    line('branch', `${branch}: ${shortCommit(from)} -> ${shortCommit(to)}`);
  if (stashEntries > 0) line('stash', `${pluralise(stashEntries, 'dropped item')} back`);
  for (const name of restored.written) line('restore', name);
  for (const name of restored.deleted) line('delete', name);

  for (const { branch, to } of restored.branchesLeft) {
    console.error(`The branch ${oneLine(branch)} has moved since, and stays. It was at ${shortCommit(to)}.`);
  }
  for (const warning of checkpoint.warnings) console.error(oneLine(warning));
  if (savedAs) console.error(`To take this back: brood undo ${savedAs}`);
}

export async function undo(id: string | undefined, flags: Flags): Promise<void> {
  if (flags.list && id !== undefined) throw new Error('give either a checkpoint, or --list');
  const dataDir = await prepareDataDir(flags.data);
  const list = await listCheckpoints(checkpointsFolder(dataDir), process.cwd());
  const none = `${list.top} has no checkpoints in ${dataDir}`;
  if (flags.list) {
    if (flags.json) return printJson(list.checkpoints.map(viewOf));
    return list.checkpoints.length > 0 ? printList(list) : console.error(`${oneLine(none)}.`);
  }
  if (list.checkpoints.length === 0)
    throw new Error(`${none}: if Brood ran on another data folder, name it with --data`);

  const restored = await restore(list, id, flags);
  if (flags.json)
    return printJson(restored ? { ...restored, checkpoint: viewOf(restored.checkpoint) } : { checkpoint: null });
  if (restored) printRestored(restored);
  else console.log(`Nothing to undo: the checkout is as ${id ? `checkpoint ${id}` : 'each tree of runs'} found it.`);
  const nested = (restored?.checkpoint ?? list.checkpoints[0])?.nested.map(nameAsText) ?? [];
  if (nested.length > 0) console.error(`These need a \`brood undo\` of their own: ${oneLine(listSome(nested))}`);
}
