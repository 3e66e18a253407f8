import type { SessionUpdate, ToolCallUpdate, ToolKind } from '@agentclientprotocol/sdk/unstable';
import { abridge, CredentialFilter, type Harness, withoutCredentials } from '@brood/shared';

/** About a million tokens of text and tool lines: more than any model writes for one task. */
const MAX_REPORTED_CHARS = 4_000_000;
const MAX_TITLE_CHARS = 160;

export type HarnessUpdate = { type: 'text'; delta: string } | { type: 'tool'; line: string };

/** The updates that `Progress` reads. */
export const FOLLOWED_UPDATES = ['agent_message_chunk', 'tool_call', 'tool_call_update', 'usage_update'];

interface ToolCall {
  kind: ToolKind;
  title: string;
  /** As last reported. */
  line: string;
}

/** Follows one prompt: reports what the harness does, and keeps the last thing that it said, both without credentials. */
export class Progress {
  /** What the session has cost, by the harness's own count. */
  sessionUsd = 0;

  readonly #report: (update: HarnessUpdate) => void;
  readonly #harness: Harness;
  readonly #filter: CredentialFilter;
  readonly #calls = new Map<string, ToolCall>();
  #message: { id: string | undefined; text: string } | undefined;
  #answer = '';
  #chars = 0;

  constructor(harness: Harness, report: (update: HarnessUpdate) => void) {
    this.#harness = harness;
    this.#filter = new CredentialFilter(harness);
    this.#report = report;
  }

  /** Returns its last message. What it said before a tool call, or in an earlier message, is narration. */
  finish(): string {
    this.#show(this.#filter.end());
    return withoutCredentials(this.#answer, this.#harness).trim().toWellFormed();
  }

  follow(update: SessionUpdate): void {
    if (update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update') this.followCall(update);
    if (update.sessionUpdate === 'usage_update' && update.cost?.currency === 'USD') {
      this.sessionUsd = Math.max(0, update.cost.amount);
    }
    if (update.sessionUpdate === 'agent_message_chunk' && update.content.type === 'text') {
      this.#say(update.content.text, update.messageId ?? undefined);
    }
  }

  /** An update names only what has changed, so this returns all that is known of the call. */
  followCall(update: ToolCallUpdate): ToolCall {
    const known = this.#calls.get(update.toolCallId);
    if (!known) {
      this.#show(this.#filter.end());
      this.#message = undefined;
    }
    const kind = update.kind ?? known?.kind ?? 'other';
    const named = withoutCredentials(update.title || known?.title || '', this.#harness);
    const title = abridge(named.replace(/\s+/g, ' '), MAX_TITLE_CHARS);
    const call = { kind, title, line: `${kind}: ${title}${update.status === 'failed' ? ' (failed)' : ''}` };
    if (call.line === known?.line) return known;
    this.#count(update.toolCallId.length + call.line.length);
    this.#calls.set(update.toolCallId, call);
    this.#report({ type: 'tool', line: call.line });
    return call;
  }

  #say(delta: string, id: string | undefined): void {
    this.#count(delta.length);
    if (!this.#message || (id && id !== this.#message.id)) this.#message = { id, text: '' };
    this.#message.text += delta;
    if (delta.trim()) this.#answer = this.#message.text;
    this.#show(this.#filter.add(delta));
  }

  #show(delta: string): void {
    if (delta) this.#report({ type: 'text', delta });
  }

  #count(chars: number): void {
    this.#chars += chars;
    if (this.#chars > MAX_REPORTED_CHARS) throw new Error(`wrote more than ${MAX_REPORTED_CHARS} characters`);
  }
}
