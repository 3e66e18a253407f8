import type { Media } from '../records/media.ts';
import type { Conversation, Party, Session } from '../records/session.ts';
import { createdWorktree } from '../records/session.ts';
import { type Entry, type StopStatus, textOf, toolCallsOf } from '../records/transcript.ts';
import type { Usage } from '../records/usage.ts';

export interface SessionView {
  sessionKey: string;
  agentId: string;
  /** Whose work it is, which decides who may read and control it. `owner` is only shown. */
  principal: string;
  kind: Session['kind'];
  parentSessionKey?: string;
  label?: string;
  group?: string;
  creator?: Party;
  owner?: Party;
  model?: string;
  conversation?: Conversation;
  worktree?: { status: string; path?: string; branch?: string; base?: string };
  activeRunIds: string[];
  lastRunId?: string;
  archived: boolean;
  createdAt: number;
  updatedAt: number;
}

export function sessionView(session: Session, now: number): SessionView {
  const { key, agentId, kind, label, group, creator, owner, conversation, worktree, lastRunId } = session;
  const checkout = createdWorktree(session)?.checkout;
  return {
    sessionKey: key,
    agentId,
    principal: session.principalId,
    kind,
    parentSessionKey: session.ancestors.at(-1),
    label,
    group,
    creator,
    owner,
    model: session.settings.model,
    conversation,
    worktree: worktree && {
      status: worktree.status,
      path: checkout?.path,
      branch: checkout?.branch,
      base: checkout?.base,
    },
    activeRunIds: session.open,
    lastRunId,
    archived: session.archivedAt !== undefined && session.archivedAt <= now,
    createdAt: session.createdAt,
    updatedAt: session.updatedAt,
  };
}

export type EntryView = { runId: string; at: number } & (
  | { role: 'user'; kind: string; text: string; from?: string; media?: Media[]; status?: StopStatus }
  | {
      role: 'assistant';
      text: string;
      toolCalls: { id: string; name: string; arguments: string }[];
      model: string;
      usage: Usage;
      /** The reply was stopped or failed, and this is the text that had streamed. */
      cutShort?: true;
    }
  | { role: 'tool'; results: { call: number; name: string; text: string; isError?: true; media?: Media[] }[] }
);

/** Leaves out what is meant for the model alone: runtime context, and thinking. */
export function entryView(entry: Entry): EntryView {
  const { runId, at } = entry;
  if (entry.role === 'tool') return entry;
  if (entry.role === 'user') {
    const { kind, text, from, media, status } = entry;
    return { role: 'user', kind, text, from, media, status, runId, at };
  }
  const toolCalls = toolCallsOf(entry.parts).map(({ id, name, arguments: args }) => ({ id, name, arguments: args }));
  const { model, usage, cutShort } = entry;
  return { role: 'assistant', text: textOf(entry.parts), toolCalls, model, usage, cutShort, runId, at };
}
