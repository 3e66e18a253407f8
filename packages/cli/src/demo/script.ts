// What the scripted model says. It knows nothing but what its tools and children have returned.
import { abridge } from '@brood/shared';

export interface ChatMessage {
  role: string;
  content?: string | { text?: string }[] | null;
}

export interface Reply {
  text?: string;
  calls?: { name: string; args: object }[];
}

/** The default limit of a session's unfinished children. */
const MAX_CHILDREN = 5;
const MAX_FOLDERS = 2;
const NAMES_SHOWN = 4;
const QUOTE_CHARS = 60;

/** Hidden, generated or binary, or likely to hold a secret; also the links, quoted names and notes of `ls`. */
const SKIPPED_NAMES =
  /^[."[]|@$|^node_modules\/|lock\.|\.(lock|pem|png|jpe?g|gif|ico|pdf|zip|t?gz|so|exe|env)$|^id_|secret|credential|passw|token|key/i;
const CHILD_TASK = /^Describe the (file|folder) (".*")\.$/m;

const textOf = ({ content }: ChatMessage): string =>
  typeof content === 'string' ? content : (content ?? []).map(({ text }) => text).join('\n');
const isFolder = (name: string): boolean => name.endsWith('/');
const namesIn = (listing: string): string[] => listing.split('\n').filter((name) => name && !SKIPPED_NAMES.test(name));
const readmeFirst = (a: string, b: string): number => Number(/^readme/i.test(b)) - Number(/^readme/i.test(a));

export function nextReply(messages: ChatMessage[]): Reply {
  const userTexts = messages.filter(({ role }) => role === 'user').map(textOf);
  const toolResults = messages.filter(({ role }) => role === 'tool').map(textOf);
  const [, kind, quotedPath] = CHILD_TASK.exec(userTexts[0] ?? '') ?? [];
  if (!quotedPath) return parentReply(userTexts, toolResults);
  const path: string = JSON.parse(quotedPath);
  const [seen] = toolResults;
  if (seen === undefined) return { calls: [{ name: kind === 'file' ? 'read' : 'ls', args: { path } }] };
  // This API does not mark a tool's error as one, but the file tools start theirs with the path.
  if (seen.startsWith(`${path}: `)) return { text: `could not be read (${seen.slice(path.length + 2)})` };
  return { text: kind === 'file' ? describeFile(seen) : describeFolder(seen) };
}

function parentReply(userTexts: string[], [listing, ...receipts]: string[]): Reply {
  if (listing === undefined) return { text: 'Looking at what is here.', calls: [{ name: 'ls', args: {} }] };
  if (receipts.length === 0) return { calls: [...pick(listing).map(spawnFor), { name: 'sessions_yield', args: {} }] };

  const lines = userTexts.flatMap((text) => text.split('\n')).filter((line) => line.startsWith('{"runId"'));
  const completions = lines.map((line) => JSON.parse(line)).filter((entry) => 'stats' in entry);
  const findings = new Map(completions.map(({ label, result, error }) => [label, `- ${label}: ${result ?? error}`]));
  return { text: ['What the children found, as told by the scripted demo model:', ...findings.values()].join('\n') };
}

function pick(listing: string): string[] {
  const names = namesIn(listing);
  const [folders, files] = [names.filter(isFolder), names.filter((name) => !isFolder(name)).sort(readmeFirst)];
  const someFiles = files.slice(0, MAX_CHILDREN - Math.min(folders.length, MAX_FOLDERS));
  return names.length > 0 ? [...someFiles, ...folders].slice(0, MAX_CHILDREN) : ['./'];
}

function spawnFor(name: string) {
  const task = `Describe the ${isFolder(name) ? 'folder' : 'file'} ${JSON.stringify(name)}.`;
  return { name: 'sessions_spawn', args: { task, label: abridge(name, QUOTE_CHARS), lightContext: true } };
}

function describeFile(page: string): string {
  if (page === '[empty file]') return 'an empty file';
  const lines = page.replace(/\n$/, '').split('\n');
  const isTruncated = /^\[Lines? \d.*offset=\d+\.\]$/.test(lines.at(-1) ?? '');
  const length = `${isTruncated ? `over ${lines.length - 1}` : lines.length} ${lines.length === 1 ? 'line' : 'lines'}`;
  const firstLine = lines.find((line) => /[\p{L}\p{N}]/u.test(line))?.trim();
  return firstLine ? `${length}, starting “${abridge(firstLine, QUOTE_CHARS)}”` : length;
}

function describeFolder(listing: string): string {
  if (listing === '[empty folder]') return 'an empty folder';
  const total = Number(/^\[The first \d+ of (\d+) entries/m.exec(listing)?.[1] ?? listing.split('\n').length);
  const names = namesIn(listing).slice(0, NAMES_SHOWN);
  const examples = names.length > 0 ? `${names.length < total ? ', among them' : ':'} ${names.join(', ')}` : '';
  return `${total} ${total === 1 ? 'entry' : 'entries'}${examples}`;
}
