// The system prompt keeps the workspace files as they were when the context began. Later edits are told as messages.
import { hash } from 'node:crypto';
import { runtimeEntries, sinceRestart } from '@brood/shared';
import type { Turn } from '../turn/turn.ts';
import type { Files } from './instruction-files.ts';

const NO_FILES = '';

/** Turns that start together get the same array. */
const versions = new WeakMap<Files, { id: string; json: string }>();

/** Stores the files once for all the sessions that have them, and returns their id. */
async function saveFiles({ store }: Turn, files: Files): Promise<string> {
  if (files.length === 0) return NO_FILES;
  let version = versions.get(files);
  if (!version) {
    const json = JSON.stringify(files);
    version = { id: hash('sha256', json, 'base64url'), json };
    versions.set(files, version);
  }
  await store.transcripts.keepSharedText(version.id, version.json);
  return version.id;
}

async function loadFiles({ store }: Turn, id: string): Promise<Files | undefined> {
  if (id === NO_FILES) return [];
  const json = await store.transcripts.sharedText(id);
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
export async function pinFiles(turn: Turn, files: Files): Promise<Files> {
  const id = await saveFiles(turn, files);
  const record = (text: string) => turn.append({ role: 'user', kind: 'runtime', text, filesId: id });
  const records = runtimeEntries(turn.context).filter(({ filesId }) => filesId !== undefined);
  if (records.length === 0 && !sinceRestart(turn.context).some(({ role }) => role === 'assistant')) {
    if (id !== NO_FILES) record('');
    return files;
  }
  // A record with no text marks the version in the system prompt. A context that began with no files has none.
  const pinnedId = records.findLast(({ text }) => text === '')?.filesId ?? NO_FILES;
  const toldId = records.at(-1)?.filesId ?? NO_FILES;
  const version = (wanted: string) => (wanted === id ? files : loadFiles(turn, wanted));
  const [pinned, told] = await Promise.all([version(pinnedId), version(toldId)]);
  if (!pinned) {
    // They have expired, long after any provider's cache.
    record('');
    return files;
  }
  if (toldId !== id) record(describeEdits(told ?? [], files) || 'The workspace files have changed.');
  return pinned;
}
