import type { RetryReceipt, RunView, SpawnReceipt, TreeEvent } from '@brood/shared';
import { BroodError, RunError } from './errors.ts';
import type { Tracker, Transport } from './transport.ts';
import type { Abortable, Done, RetryOptions, SendOptions, SendReceipt, SpawnRequest, TypedSchema } from './types.ts';

type OutputSchema<Output> = SpawnRequest<Output>['outputSchema'];

const isTyped = <Output>(schema: OutputSchema<Output>): schema is TypedSchema<Output> =>
  schema?.['~standard'] !== undefined;

/** What the model must write, which is the schema's input. */
export function jsonSchemaOf(schema: OutputSchema<unknown>): Record<string, unknown> | undefined {
  if (!isTyped(schema)) return schema;
  try {
    return schema['~standard'].jsonSchema.input({ target: 'draft-2020-12' });
  } catch (cause) {
    const reason = schema['~standard'].jsonSchema ? (cause as Error).message : 'it needs zod 4.2 or later';
    throw new BroodError('invalid_options', `outputSchema cannot be written as JSON Schema: ${reason}`, { cause });
  }
}

/** One run. It lives in Brood, and goes on whatever becomes of the handle. */
export class RunHandle<Output = unknown> {
  readonly runId: string;
  readonly sessionKey: string;
  readonly #transport: Transport;
  readonly #tracker: Tracker;
  readonly #schema: OutputSchema<Output>;
  #ended: RunView | undefined;

  constructor(transport: Transport, tracker: Tracker, schema?: OutputSchema<Output>) {
    this.runId = tracker.runId;
    this.sessionKey = tracker.sessionKey;
    this.#transport = transport;
    this.#tracker = tracker;
    this.#schema = schema;
  }

  /** The run once it has ended, however it ended. The signal stops the waiting, not the run. */
  async wait({ signal }: Abortable = {}): Promise<RunView> {
    this.#ended ??= await this.#tracker.ended(signal);
    return this.#ended;
  }

  /** The run once it is done. Throws a `RunError` for any other end, and for a result that does not fit the schema. */
  async result(options?: Abortable): Promise<Done<Output>> {
    const run = await this.wait(options);
    if (run.status !== 'done') throw new RunError(run);
    if (run.schemaError !== undefined || (this.#schema && run.structured === undefined)) {
      throw new RunError(run, 'schema_mismatch', run.schemaError ?? 'it submitted none');
    }
    // Brood has checked all that JSON Schema can say. Refinements, defaults and transforms are applied here.
    const checked = isTyped(this.#schema)
      ? await this.#schema['~standard'].validate(run.structured)
      : { value: run.structured as Output, issues: undefined };
    if (checked.issues) throw new RunError(run, 'schema_mismatch', checked.issues.map((one) => one.message).join('; '));
    return { ...run, status: 'done', result: run.result ?? '', structured: checked.value };
  }

  /**
   * The current state of its session and those below, then their events, until the run ends.
   * Over Redis there are only the run's own pauses, its tree's requests for approval, and its end.
   */
  events({ signal }: Abortable = {}): AsyncGenerator<TreeEvent> {
    return this.#tracker.events(signal);
  }

  /** The run and its descendants in their current state, parents first. HTTP only. */
  async tree(): Promise<RunView[]> {
    if (!this.#tracker.tree) throw new BroodError('unsupported', "A producer cannot see a run's descendants.");
    return this.#tracker.tree();
  }

  /** Steers the run, or resumes it if it is paused. Once it has ended, the message starts a new run in its session. */
  send(message: string, { idempotencyKey, ...options }: SendOptions = {}): Promise<SendReceipt> {
    return this.#transport.send(this.sessionKey, { message, ...options }, idempotencyKey);
  }

  /** Cancels the run and its descendants. */
  cancel(): Promise<RunView> {
    return this.#transport.cancel(this.runId);
  }

  /** Continues a run that failed, timed out or was cancelled, in a new run. A repeat gets the same new run. */
  retry(options: RetryOptions = {}): Promise<Retry<Output>> {
    return retryRun(this.#transport, this.runId, options, this.#schema);
  }
}

export async function retryRun<Output>(
  transport: Transport,
  runId: string,
  options: RetryOptions,
  schema?: OutputSchema<Output>,
): Promise<Retry<Output>> {
  const { receipt, tracker } = await transport.retry(runId, options);
  return Object.assign(new RunHandle(transport, tracker, schema), { receipt });
}

export type Retry<Output = unknown> = RunHandle<Output> & { readonly receipt: RetryReceipt };

export type Spawned<Output = unknown> = RunHandle<Output> & { readonly receipt: SpawnReceipt };
