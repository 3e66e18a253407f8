// The system prompt keeps the workspace files as they were when the context began. Later edits are told as messages.
import { hash } from 'node:crypto';
import { append, runtimeEntries, sinceRestart } from '@brood/shared';
import type { Store } from '@brood/store';
import type { Files } from './bootstrap-files.ts';
import type { Turn } from './turn.ts';

type Transcripts = Store['transcripts'];

const NO_FILES = '';

/** Turns that start together get the same array. */
const versions = new WeakMap<Files, { id: string; json: string }>();

/** Stores the files once for all the sessions that have them, and returns their id. */
async function keep(transcripts: Transcripts, files: Files): Promise<string> {
  if (files.length === 0) return NO_FILES;
  let version = versions.get(files);
  if (!version) {
    const json = JSON.stringify(files);
    version = { id: hash('sha256', json, 'base64url'), json };
    versions.set(files, version);
  }
  await transcripts.keepSharedText(version.id, version.json);
  return version.id;
}

async function load(transcripts: Transcripts, id: string): Promise<Files | undefined> {
  if (id === NO_FILES) return [];
  const json = await transcripts.sharedText(id);
  return json === undefined ? undefined : JSON.parse(json);
}

function describeEdits(before: Files, now: Files): string {
  const removed = before
    .filter(({ name }) => !now.some((file) => file.name === name))
    .map(({ name }) => `The workspace file ${name} is gone or empty now.`);
  const edited = now.flatMap(({ name, text }) => {
    const old = before.find((file) => file.name === name)?.text;
    if (text === old) return [];
    return old && text.startsWith(`${old}\n`)
      ? `The workspace file ${name} has this added at its end:${text.slice(old.length)}`
      : `The workspace file ${name} has changed. In place of any earlier text, it now reads:\n${text}`;
  });
  return [...removed, ...edited].join('\n\n');
}

/** Records how the files are now, if the transcript does not say so yet. Returns those for the system prompt. */
export async function pinFiles(turn: Turn, transcripts: Transcripts, files: Files): Promise<Files> {
  const id = await keep(transcripts, files);
  const record = (text: string) =>
    turn.apply((change, session, run) =>
      append(change, session, run, { role: 'user', kind: 'runtime', text, filesId: id }),
    );
  const records = runtimeEntries(turn.context).filter(({ filesId }) => filesId !== undefined);
  if (records.length === 0 && !sinceRestart(turn.context).some(({ role }) => role === 'assistant')) {
    if (id !== NO_FILES) record('');
    return files;
  }
  // A record with no text stands for the system prompt. A context that began with no files has none.
  const pinnedId = records.findLast(({ text }) => text === '')?.filesId ?? NO_FILES;
  const toldId = records.at(-1)?.filesId ?? NO_FILES;
  const version = (wanted: string) => (wanted === id ? files : load(transcripts, wanted));
  const [pinned, told] = await Promise.all([version(pinnedId), version(toldId)]);
  if (!pinned) {
    // They have expired, long after any provider's cache.
    record('');
    return files;
  }
  if (toldId !== id) record(describeEdits(told ?? [], files) || 'The workspace files have changed.');
  return pinned;
}
