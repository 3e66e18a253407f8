import type { ClientFlags } from '../connect.ts';
import type { Connection } from './connection.ts';
import type { Conversation } from './conversation.ts';
import type { Transcript } from './transcript.ts';

/** What the parts of the chat know of it. */
export interface ChatContext {
  readonly flags: ClientFlags;
  readonly connection: Connection;
  readonly transcript: Transcript;
  /** There is none until the first message. */
  readonly conversation: Conversation | undefined;
  /** Does something in the background, and shows its error if it fails. */
  attempt(work: () => Promise<void>): void;
  /** Puts text that was not sent into the editor, ahead of what is there. */
  restoreInput(text: string): void;
  /** Puts a command into the editor, if that is empty. */
  offerInput(text: string): void;
  /** Cancels all work, that of a message which is still on its way included. */
  stop(): void;
  /** The next message begins a new conversation. */
  newConversation(): void;
  leave(): void;
}
