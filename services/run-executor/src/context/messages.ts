import {
  type AssistantEntry,
  type Entry,
  type EntryBody,
  isSentIn,
  isSummary,
  type Media,
  type ReplyPart,
  type ToolResult,
  textOf,
  toolCallsOf,
  type UserEntry,
  withOutputPruned,
} from '@brood/shared';
import type { MediaPart, Message } from '../model/types.ts';

const NEVER_ANSWERED = 'The run was stopped before this call had a result. It may or may not have taken effect.';

/** Stands between a request that got no reply and its mark, since providers join consecutive user messages into one. */
const NO_REPLY_YET: Message = {
  role: 'assistant',
  model: '',
  parts: [{ type: 'text', text: '[Stopped before replying.]' }],
};

/** APIs refuse a reply with no text or call. Left out, it would let the next message be joined to the last request's. */
const EMPTY_REPLY: ReplyPart[] = [{ type: 'text', text: '[No reply.]' }];

/** A summary is appended like any entry, but stands for what came before those that were kept. */
export function inReadingOrder(context: readonly Entry[]): readonly Entry[] {
  const summary = context.findLast(isSummary);
  const sent = context.filter(isSentIn(context));
  return summary ? [summary, ...sent.filter((entry) => !isSummary(entry))] : sent;
}

export function userText({ text, context, from, request }: UserEntry): string {
  if (request) return `${text}\n\nThe request that you are working on:\n\n${request}`;
  if (context === undefined && from === undefined) return text;
  return [context, from && `Message from ${JSON.stringify(from)}:`, text].filter(Boolean).join('\n');
}

interface Exchange {
  reply: AssistantEntry;
  results: Map<number, ToolResult>;
  /** A child was forked here, so calls without a result were still its parent's to finish. */
  forked?: true;
}

/** The entries whose prefix a later one has changed: a summary, a fork's task, or output set aside. */
function entriesWithChangedPrefix(context: readonly Entry[]): Set<EntryBody> {
  const changed = new Set<EntryBody>();
  let from = context.length;
  for (let place = context.length - 1; place >= 0; place--) {
    const entry = context[place] as Entry;
    if (place >= from) changed.add(entry);
    if (entry.role !== 'user') continue;
    if (isSummary(entry) || entry.kind === 'task') from = 0;
    for (const [back] of entry.setsAside ?? []) from = Math.min(from, place - back);
  }
  return changed;
}

const isTask = (step: Exchange | UserEntry): boolean => 'kind' in step && step.kind === 'task';

/** What stands for each image or PDF in a request, and the entries whose prefix that has changed. */
interface LoadedMedia {
  parts: ReadonlyMap<Media, MediaPart[]>;
  changed: Entry[];
}

const NO_MEDIA: LoadedMedia = { parts: new Map(), changed: [] };

const partsFor = ({ parts }: LoadedMedia, media: Media[] | undefined) => media?.flatMap((one) => parts.get(one) ?? []);

function exchangeMessages({ reply, results, forked }: Exchange, loaded: LoadedMedia, prefixChanged?: true): Message[] {
  const calls = toolCallsOf(reply.parts);
  const answers: Extract<Message, { role: 'tool' }>['results'] = [];
  let { parts } = reply;
  for (const [index, call] of calls.entries()) {
    const result: Omit<ToolResult, 'call' | 'name'> | undefined = results.get(index);
    if (forked && !result) {
      parts = parts.filter((part) => part !== call);
      continue;
    }
    const { text, media, isError = false } = result ?? { text: NEVER_ANSWERED, isError: true };
    answers.push({ callId: call.id, name: call.name, text, isError, media: partsFor(loaded, media) });
  }
  const isEmpty = calls.length === 0 && textOf(parts).trim() === '';
  const said: Message = { role: 'assistant', model: reply.model, parts: isEmpty ? EMPTY_REPLY : parts, prefixChanged };
  return answers.length > 0 ? [said, { role: 'tool', results: answers }] : [said];
}

/** The conversation as providers take it: each reply followed by one result for each of its calls, in their order. `from` is the context's position in the history. */
export function toMessages(context: readonly Entry[], from: number, loaded = NO_MEDIA): Message[] {
  const steps: (Exchange | UserEntry)[] = [];
  let last: Exchange | undefined;
  for (const entry of inReadingOrder(withOutputPruned(context, from))) {
    if (entry.role === 'tool') {
      for (const result of entry.results) last?.results.set(result.call, result);
    } else if (entry.role === 'assistant') {
      last = { reply: entry, results: new Map() };
      steps.push(last);
    } else {
      // A task only ever opens a child's own transcript.
      if (last && entry.kind === 'task') last.forked = true;
      if (entry.leads) steps.splice(Math.max(0, steps.findLastIndex(isTask)), 0, entry);
      else steps.push(entry);
    }
  }
  const changed = entriesWithChangedPrefix(context);
  for (const entry of loaded.changed) changed.add(entry);
  const messages: Message[] = [];
  let before: Exchange | UserEntry | undefined;
  for (const step of steps) {
    if ('reply' in step) messages.push(...exchangeMessages(step, loaded, changed.has(step.reply) || undefined));
    else {
      const opensFork = before && (step.leads || (isTask(step) && !('leads' in before))) ? true : undefined;
      if (step.kind === 'stop' && before && 'kind' in before && before.kind !== 'stop') messages.push(NO_REPLY_YET);
      messages.push({ role: 'user', text: userText(step), media: partsFor(loaded, step.media), opensFork });
    }
    before = step;
  }
  return messages;
}

/** The messages of a context without media. A step's reply and results are added to those that it had, which stay the same objects. */
export class MessageList {
  #messages: Message[] = [];
  #count = 0;
  #last: Entry | undefined;

  of(context: readonly Entry[], from: number): Message[] {
    const added = context.slice(this.#count);
    // Other entries can change what came before them.
    const isStep = added[0]?.role !== 'tool' && added.every(({ role }) => role !== 'user');
    this.#messages =
      isStep && context[this.#count - 1] === this.#last
        ? this.#messages.concat(toMessages(added, from + this.#count))
        : toMessages(context, from);
    [this.#count, this.#last] = [context.length, context.at(-1)];
    return this.#messages;
  }
}
