import type { Authority } from './authority.ts';
import type { Media } from './media.ts';

/** Names a message until it is read, and says who sent it and when. */
export interface SentMessage {
  messageId: string;
  principal: string;
  at: number;
}

/** An item in a run's inbox. Only that run's turn moves it into the transcript. */
export type Mail =
  | { kind: 'result'; runId: string; order: number; private?: true }
  | { kind: 'pause'; runId: string; acknowledgment?: string; private?: true }
  | { kind: 'progress'; runId: string; text: string }
  | { kind: 'tool'; callId: string; tool: string; text: string; isError: boolean; detached: boolean }
  | {
      kind: 'message';
      text: string;
      media?: Media[];
      from?: string;
      authority: Authority;
      hops?: number;
      /** Release 251118b did not store it. */
      sent?: SentMessage;
      interrupts?: true;
      countsAs?: number;
    };

/** A run's unread mail, and how many of the runs that it started have yet to send their results, read at one moment. */
export interface Mailbox {
  inbox: Mail[];
  pending: number;
}

export const outstandingResults = ({ inbox, pending }: Mailbox): number =>
  pending + inbox.filter(({ kind }) => kind === 'result').length;

/** The weight of any mail but a result. It exceeds every count of results, so one such item reaches any wake threshold. */
export const URGENT_WEIGHT = 1_000_000;

/**
 * Mail has a weight, and a waiting run is woken when its inbox's total reaches a threshold. So one counter tells both
 * how many results are in and whether anything else is. A long message `countsAs` several, which bounds an inbox in bytes.
 */
export const weightOf = (mail: Mail): number =>
  mail.kind === 'result' ? 1 : URGENT_WEIGHT * ((mail.kind === 'message' && mail.countsAs) || 1);

export const totalWeight = (inbox: Mail[]): number => inbox.reduce((sum, mail) => sum + weightOf(mail), 0);

export const isPrivate = (mail: Mail): boolean => 'private' in mail && mail.private === true;

/** It is the result of a tool call that is still waiting, and is read by that call. */
export const isAnswerToCall = (mail: Mail): boolean => mail.kind === 'tool' && !mail.detached;
