import type { Media } from './media.ts';
import type { Usage } from './usage.ts';

/** What a provider needs handed back with a part, such as the signature of a thinking block. Opaque JSON. */
export type ProviderData = Record<string, Record<string, unknown>>;

export interface ToolCall {
  type: 'tool-call';
  id: string;
  name: string;
  /** As the model wrote it, which is not always valid JSON. */
  arguments: string;
  providerData?: ProviderData;
}

export type ReplyPart =
  | { type: 'text'; text: string; providerData?: ProviderData }
  | { type: 'thinking'; text: string; providerData?: ProviderData }
  | ToolCall;

export interface ToolResult {
  /** The position of the call among its reply's calls. Some servers repeat call ids, so those cannot serve. */
  call: number;
  name: string;
  text: string;
  isError?: true;
  media?: Media[];
}

export interface PartialSummary {
  /** How many entries of the context are being summarised. */
  keep: number;
  /** How much of their text the summary covers. */
  chars: number;
  summary: string;
}

export type StopStatus = 'cancelled' | 'failed' | 'timeout';

export interface UserEntry {
  role: 'user';
  /** `message` and `task` are what someone asked; the rest is written by Brood. `stop` marks work that was cut off. */
  kind: 'message' | 'task' | 'results' | 'notice' | 'summary' | 'runtime' | 'stop';
  text: string;
  /** Shown to the model before the text, and to nobody else. */
  context?: string;
  from?: string;
  /** What was attached. A `summary` has the task's, with its `request`. */
  media?: Media[];
  /** For `runtime`: the images and PDFs that this model is not sent again. The `latest` came after its last reply. */
  refusedMedia?: { model: string; which: 'earlier' | 'latest' | 'all' };
  /** For `stop`: how the run ended. An interrupted sub-agent's has none, since its run goes on. */
  status?: StopStatus;
  /** For `results`: the runs whose results these are. */
  runIds?: string[];
  /** For `runtime`: the version of the workspace files that the model has from here on. */
  filesId?: string;
  /** For `runtime`: the version of the environment that it describes. */
  environmentId?: string;
  /** For `runtime`: it is sent ahead of the request that it was stored after, so that the request comes last. */
  leads?: true;
  /** For `runtime`: tool results that leave the context, each by how many entries back it is and its index in that one. */
  setsAside?: [back: number, index: number][];
  /** For `runtime`: how far a compaction has come. */
  partialSummary?: PartialSummary;
  /** For `summary`: the run's task in full, shown to the model after the text. */
  request?: string;
}

export interface AssistantEntry {
  role: 'assistant';
  /** `provider/model` that answered, which may be a fallback. */
  model: string;
  parts: ReplyPart[];
  usage: Usage;
  /** It is the text that had streamed when the reply was stopped or failed. Its usage is unknown. */
  cutShort?: true;
}

export interface ToolEntry {
  role: 'tool';
  results: ToolResult[];
}

export type EntryBody = UserEntry | AssistantEntry | ToolEntry;
export type Entry = EntryBody & { runId: string; at: number };

/** A range of a stored transcript: entries `from` up to, but not including, `to`. */
export interface Segment {
  transcriptId: string;
  from: number;
  to: number;
}

/** A `runtime` entry is for the model alone, or with no text for Brood alone. People are shown all others. */
export const isShown = (entry: Entry): boolean => entry.role !== 'user' || entry.kind !== 'runtime';

const holdsMedia = ({ media }: { media?: Media[] }): boolean => media !== undefined;

/** Every step asks this of every entry, so it makes no list. */
export const hasMedia = (entry: EntryBody): boolean =>
  entry.role === 'tool' ? entry.results.some(holdsMedia) : entry.role === 'user' && holdsMedia(entry);

export function mediaOf(entry: EntryBody): Media[] {
  if (entry.role === 'tool') return entry.results.flatMap(({ media }) => media ?? []);
  return (entry.role === 'user' && entry.media) || [];
}

export const toolCallsOf = (parts: ReplyPart[]): ToolCall[] => parts.filter((part) => part.type === 'tool-call');

export const textOf = (parts: ReplyPart[]): string =>
  parts.map((part) => (part.type === 'text' ? part.text : '')).join('');
