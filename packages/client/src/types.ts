import type { DeliverTo, MessageAttachment, RunView, SpawnArgs } from '@brood/shared';

/** A zod 4 schema, or any other that implements Standard Schema and Standard JSON Schema. */
export interface TypedSchema<Output> {
  readonly '~standard': {
    readonly types?: { readonly output: Output };
    readonly validate: (value: unknown) => Checked<Output> | Promise<Checked<Output>>;
    readonly jsonSchema: { readonly input: (options: { target: 'draft-2020-12' }) => Record<string, unknown> };
  };
}

type Checked<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly { readonly message: string }[] };

type JsonSchema = Record<string, unknown> & { '~standard'?: undefined };

export interface Idempotent {
  /** Makes a repeat of the request, from any process, the same request. By default each call has a key of its own. */
  idempotencyKey?: string;
}

interface Delivered {
  deliverTo?: DeliverTo;
  /** Handed back in each delivery. */
  metadata?: unknown;
}

interface Attended {
  /** Somebody is there to answer questions, so the session and those below it are offered `ask_user`. */
  attended?: boolean;
}

export interface ForGuest {
  /** The guest whose request this is. Only for admins and queue producers. It has idempotency keys of its own. */
  principal?: string;
}

interface Prioritized {
  /** As in BullMQ: from 0, the default, to 2,097,151, and lower goes first. */
  priority?: number;
}

export interface SpawnRequest<Output = unknown>
  extends Omit<SpawnArgs, 'outputSchema'>,
    Attended,
    ForGuest,
    Prioritized,
    Delivered,
    Idempotent {
  outputSchema?: TypedSchema<Output> | JsonSchema;
  requesterSessionKey?: string;
  /** The run waits until then. Text needs its offset, and a number counts milliseconds. */
  startAt?: Date | string | number;
}

type RunSettings = Pick<SpawnArgs, 'model' | 'thinking' | 'fastMode' | 'budget'>;

export interface SendOptions extends RunSettings, ForGuest, Prioritized, Delivered, Idempotent {
  /** Images and PDFs, with their `content` in base64. */
  attachments?: MessageAttachment[];
  queueMode?: 'steer' | 'followup' | 'collect' | 'interrupt';
}

export interface StartOptions extends SendOptions, Attended, Pick<SpawnArgs, 'agentId' | 'label' | 'group' | 'cwd'> {}

/** A `budget` takes the place of the run's own, and counts what its earlier attempts have spent. */
export interface RetryOptions extends Pick<SpawnArgs, 'budget'>, ForGuest, Prioritized {}

export interface SendReceipt {
  sessionKey: string;
  /** The run that will read the message: one under way, or a new one. */
  runId: string;
  /** Names the message to `withdraw`, until it is read. */
  messageId: string;
  targetDisposition: 'started' | 'queued' | 'steered' | 'resumed' | 'collected' | 'interrupted';
}

/** A run that ended `done`. `structured` is its result as the output schema parsed it. */
export type Done<Output = unknown> = Omit<RunView, 'status' | 'result' | 'structured'> & {
  status: 'done';
  result: string;
  structured: Output;
};

export interface Abortable {
  signal?: AbortSignal;
}
