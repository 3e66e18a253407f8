// What a harness has said of the calls that it has yet to finish, for the person who is asked about one.
import type { ToolCallContent, ToolCallUpdate } from '@agentclientprotocol/sdk/unstable';
import { createPatch, FILE_HEADERS_ONLY } from 'diff';
import { LRUCache } from 'lru-cache';

/** More than a model asks for in one reply. */
const KEPT_CALLS = 64;
/** A patch of two long texts with little in common takes quadratic time. */
const MAX_CHANGED_LINES = 2000;

/** Harnesses differ in which of these they give: Gemini CLI has no input, and names a command only in its title. */
export interface CallDescription {
  title?: string;
  name?: string;
  input?: unknown;
  paths?: string[];
  details?: string;
}

function textOf(item: ToolCallContent): string {
  if (item.type === 'content' && item.content.type === 'text') return item.content.text;
  if (item.type !== 'diff') return JSON.stringify(item);
  const options = { maxEditLength: MAX_CHANGED_LINES, headerOptions: FILE_HEADERS_ONLY };
  const patch = createPatch(item.path, item.oldText ?? '', item.newText, undefined, undefined, options);
  return patch?.trimEnd() ?? `${item.path} becomes:\n${item.newText}`;
}

export class CallDetails {
  readonly #calls = new LRUCache<string, ToolCallUpdate>({ max: KEPT_CALLS });

  /** An update names only what has changed. */
  follow(update: ToolCallUpdate): ToolCallUpdate {
    const { toolCallId, status } = update;
    const known = this.#calls.get(toolCallId);
    const call = {
      toolCallId,
      title: update.title ?? known?.title,
      name: update.name ?? known?.name,
      rawInput: update.rawInput ?? known?.rawInput,
      locations: update.locations ?? known?.locations,
      content: update.content ?? known?.content,
    };
    if (status === 'completed' || status === 'failed') this.#calls.delete(toolCallId);
    else this.#calls.set(toolCallId, call);
    return call;
  }

  describe(update: ToolCallUpdate): CallDescription {
    const { title, name, rawInput, locations, content } = this.follow(update);
    return {
      title: title || undefined,
      name: name || undefined,
      input: rawInput,
      paths: locations?.length ? locations.map(({ path }) => path) : undefined,
      details: content?.map(textOf).join('\n') || undefined,
    };
  }
}
