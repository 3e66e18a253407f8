import type { Model, ReplyPart, Thinking, Usage } from '@brood/shared';
import type { SpentLimit } from './rate-limits.ts';

export interface ToolSpec {
  name: string;
  description: string;
  /** JSON Schema of an object. */
  parameters: Record<string, unknown>;
}

/** An image or a PDF, or text that names it or stands for it. */
export type MediaPart = { type: 'text'; text: string } | { type: 'file'; mediaType: string; base64: string };

/** A conversation in which every tool call is followed by its result. */
export type Message =
  /** `opensFork`: what comes before this message was inherited. */
  | { role: 'user'; text: string; media?: MediaPart[]; opensFork?: true }
  /** `prefixChanged`: what comes before this reply is no longer what its model was sent. */
  | { role: 'assistant'; model: string; parts: ReplyPart[]; prefixChanged?: true }
  | { role: 'tool'; results: { callId: string; name: string; text: string; isError: boolean; media?: MediaPart[] }[] };

export interface CacheHints {
  /** The same for requests that begin alike. */
  key: string;
  /** Whether to have the provider keep this conversation for an hour. */
  keepsLong(): Promise<boolean>;
}

export interface ModelRequest {
  model: Model;
  system: string;
  tools: readonly ToolSpec[];
  messages: Message[];
  maxOutputTokens: number;
  /** Absent: the model's own default. */
  thinking?: Thinking;
  /** Ask for the provider's priority tier. */
  fast?: boolean;
  cache?: CacheHints;
  signal: AbortSignal;
  onText?: (delta: string) => void;
  /** Text has arrived that is held back, to be joined with what follows. `release` resolves once `onText` has had it. */
  onHeld?: (release: () => Promise<void>) => void;
  /** The reply has begun, so the provider has accepted the call. Its headers may say that it will take no more for now. */
  onAccepted?: (spent: SpentLimit | undefined) => void;
}

export interface ModelReply {
  parts: ReplyPart[];
  usage: Usage;
  /** The reply was cut at `maxOutputTokens`. */
  truncated: boolean;
  /** The model tried to call a tool, and the provider could not read the call. This is what the provider said. */
  malformedCall?: string;
}
