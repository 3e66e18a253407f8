import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AnyMessage,
  type ClientConnection,
  client,
  RequestError,
  type RequestPermissionRequest,
  type SessionNotification,
  type StopReason,
  type ToolKind,
} from '@agentclientprotocol/sdk/unstable';
import { RpcProcess } from '@brood/machines';
import { abridge, type Harness, messageOf, type Usage, withoutSettings } from '@brood/shared';
import { type CallDescription, CallDetails } from './call-details.ts';
import { allowingOption, outcomeWith, refusingOption, ruleFor } from './permissions.ts';
import { FOLLOWED_UPDATES, type HarnessUpdate, Progress } from './progress.ts';
import { choose, openSession } from './session.ts';
import { usageOf } from './usage.ts';

/** How long a harness gets to end its turn after a cancel, so that its session is saved whole. */
const CANCEL_GRACE_MS = 2000;
/** Gemini CLI answers a load before it has replayed the history. This much silence means that it is done. */
const REPLAY_QUIET_MS = 250;
/** A message for each token, for hours on end. */
const MAX_MESSAGES = 2_000_000;
const MAX_REASON_CHARS = 1000;
/** A few refusals show why a task was left undone. */
const MAX_WARNINGS = 10;
const AUTH_REQUIRED = RequestError.authRequired().code;

/** They say where a harness keeps its login and sessions when that is not the usual place under HOME. */
const HOME_VARIABLES = /^(XDG_(CONFIG|DATA|STATE|CACHE)_HOME|CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME)$/;

export interface HarnessRequest {
  harness: Harness;
  /** Absolute. A session is resumed in the folder where it began. */
  cwd: string;
  prompt: string;
  resumeSessionId?: string;
  model?: string;
  thinking?: string;
  signal: AbortSignal;
  /** Awaited before the prompt is sent. */
  onSession(sessionId: string): void | Promise<void>;
  onUpdate(update: HarnessUpdate): void;
  /** Absent where nobody can be asked. Resolves to the reason if the call may not be made. */
  askPerson?(call: { kind: ToolKind; description: CallDescription }, gone: AbortSignal): Promise<string | undefined>;
}

export interface HarnessResult {
  text: string;
  stopReason: StopReason;
  usage?: Usage;
  /** What was skipped or refused, in sentences for the requester. */
  warnings: string[];
}

/**
 * Runs one prompt in a harness of its own, and settles once that has ended. Rejects with the signal's reason, with
 * what a callback threw, or with an error that says what went wrong with the harness.
 */
export async function runHarness(request: HarnessRequest): Promise<HarnessResult> {
  const { harness, cwd, signal } = request;
  signal.throwIfAborted();
  // A HOME of its own must not be undone by variables that point back into ours.
  const homes = harness.env.HOME ? [] : Object.entries(process.env).filter(([name]) => HOME_VARIABLES.test(name));
  const env = { ...(Object.fromEntries(homes) as Record<string, string>), ...harness.env };
  const redact = (text: string) => withoutSettings(text, harness);
  let child: RpcProcess | undefined;
  let run: HarnessRun | undefined;
  try {
    child = await RpcProcess.start({ ...harness, cwd, env });
    run = new HarnessRun(child, request);
    return await run.finish();
  } catch (error) {
    signal.throwIfAborted();
    if (run?.callerError) throw run.callerError;
    const reason = abridge(redact(reasonOf(error)), MAX_REASON_CHARS);
    throw new Error(`The harness "${harness.id}" ${reason}.${child?.outputTail(redact) ?? ''}`);
  }
}

function reasonOf(error: unknown): string {
  // Answers are not validated, so one of the wrong shape fails where it is read.
  if (error instanceof TypeError) return `sent an answer that is not ACP (${error.message})`;
  if (!(error instanceof RequestError)) return messageOf(error);
  const said = error.data ? `${error.message} ${JSON.stringify(error.data)}` : error.message;
  if (error.code !== AUTH_REQUIRED) return `reported an error: ${said}`;
  return `is not logged in (${said}). Log in to it as the user that runs Brood, or put its key in its "env"`;
}

class HarnessRun {
  callerError: unknown;

  readonly #child: RpcProcess;
  readonly #request: HarnessRequest;
  readonly #connection: ClientConnection;
  readonly #progress: Progress;
  readonly #details = new CallDetails();
  readonly #warnings = new Set<string>();
  /** Set when the prompt is sent. What comes before is history. */
  #prompt: { sessionId: string; answered: Promise<unknown> } | undefined;
  #watchdog: NodeJS.Timeout | undefined;
  #messages = 0;
  /** Its requests that a person has yet to decide. */
  #asking = 0;

  constructor(child: RpcProcess, request: HarnessRequest) {
    this.#child = child;
    this.#request = request;
    const report = (update: HarnessUpdate) => {
      if (!request.signal.aborted) void this.#tellCaller(() => request.onUpdate(update));
    };
    this.#progress = new Progress(request.harness, report);
    this.#connection = client({ name: 'brood' })
      .onNotification('session/update', ({ params }) => this.#follow(params))
      .onRequest('session/request_permission', ({ params, signal }) => this.#permit(params, signal))
      .connect({
        readable: ReadableStream.from(this.#hear()),
        writable: new WritableStream({ write: (message) => child.send(message) }),
      });
  }

  async finish(): Promise<HarnessResult> {
    const { signal } = this.#request;
    const cancel = () => void this.#cancel();
    signal.addEventListener('abort', cancel);
    try {
      signal.throwIfAborted();
      return await this.#converse();
    } finally {
      signal.removeEventListener('abort', cancel);
      clearTimeout(this.#watchdog);
      this.#watchdog = undefined;
      this.#connection.close();
      await this.#child.stop();
    }
  }

  async #converse(): Promise<HarnessResult> {
    const { harness, cwd, prompt, resumeSessionId, model, thinking, signal, onSession } = this.#request;
    const { agent, closed } = this.#connection;
    const { startupTimeoutSeconds, idleTimeoutSeconds } = harness;

    this.#failAfter(startupTimeoutSeconds, `did not start within ${startupTimeoutSeconds} seconds`);
    const session = await openSession(agent, cwd, resumeSessionId);
    const { sessionId, origin } = session;
    if (origin === 'replayed') await this.#quiet();
    if (origin === 'new' && resumeSessionId) {
      this.#warn('The earlier session was skipped: the harness cannot resume one, so it began afresh.');
    }
    for (const warning of await choose(agent, session, { mode: harness.mode, model, thinking })) this.#warn(warning);
    clearTimeout(this.#watchdog);

    await Promise.race([this.#tellCaller(() => onSession(sessionId)), closed]);
    signal.throwIfAborted();
    this.#failAfter(idleTimeoutSeconds, `was silent for ${idleTimeoutSeconds} seconds`);
    const answered = agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text: prompt }] });
    this.#prompt = { sessionId, answered };
    const { stopReason, usage } = await answered;
    signal.throwIfAborted();
    if (typeof stopReason !== 'string') throw new Error('ended its turn without a stop reason');
    return {
      text: this.#progress.finish(),
      stopReason,
      // The cost of a continued session includes that of earlier runs.
      usage: usageOf(usage, origin === 'new' ? this.#progress.sessionUsd : 0),
      warnings: [...this.#warnings],
    };
  }

  async *#hear(): AsyncGenerator<AnyMessage> {
    for await (const message of this.#child.messages()) {
      if (++this.#messages > MAX_MESSAGES) throw new Error(`sent more than ${MAX_MESSAGES} messages`);
      if (this.#prompt) this.#watchdog?.refresh();
      // The SDK prints an error for each kind of update that is newer than itself.
      const { method, params } = message as { method?: string; params?: Partial<SessionNotification> };
      if (method === 'session/update' && !FOLLOWED_UPDATES.includes(params?.update?.sessionUpdate ?? '')) continue;
      yield message as AnyMessage;
    }
  }

  #follow({ sessionId, update }: SessionNotification): void {
    try {
      if (sessionId !== this.#prompt?.sessionId) return;
      this.#progress.follow(update);
      if (update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update')
        this.#details.follow(update);
    } catch (error) {
      this.#connection.close(error);
    }
  }

  /** `withdrawn` aborts if the harness takes its request back, or ends. */
  async #permit({ toolCall, options }: RequestPermissionRequest, withdrawn: AbortSignal) {
    const { harness, askPerson } = this.#request;
    const gone = AbortSignal.any([this.#request.signal, withdrawn]);
    if (gone.aborted) return outcomeWith();
    const mode = harness.permissionMode;
    const { kind, line } = this.#progress.followCall(toolCall);
    const [rule, allowing] = [ruleFor(mode, kind), allowingOption(mode, options)];
    const refuse = (warning: string) => {
      this.#warn(`Permission was refused${warning}`);
      return outcomeWith(refusingOption(options));
    };
    if (rule === 'refuse') return refuse(`, as permissionMode is "${mode}": ${line}`);
    if (!allowing) return refuse(`, as the harness offered no way to allow it once: ${line}`);
    if (rule === 'allow') return outcomeWith(allowing);
    if (!askPerson) return refuse(`, as permissionMode is "ask" and the session is not attended: ${line}`);

    this.#asking++;
    try {
      const whyNot = await askPerson({ kind, description: this.#details.describe(toolCall) }, gone);
      // The protocol wants this answer to every request that is open when a prompt is cancelled.
      if (gone.aborted) return outcomeWith();
      return whyNot === undefined ? outcomeWith(allowing) : refuse(`: ${line}. ${whyNot}`);
    } catch (error) {
      this.#fail(error);
      return outcomeWith();
    } finally {
      this.#asking--;
      this.#watchdog?.refresh();
    }
  }

  async #cancel(): Promise<void> {
    if (this.#prompt) {
      const { sessionId, answered } = this.#prompt;
      const ended = Promise.allSettled([this.#connection.agent.notify('session/cancel', { sessionId }), answered]);
      await Promise.race([ended, sleep(CANCEL_GRACE_MS, undefined, { ref: false })]);
    }
    this.#connection.close();
  }

  async #quiet(): Promise<void> {
    for (let heard = -1; heard !== this.#messages; await sleep(REPLAY_QUIET_MS)) heard = this.#messages;
  }

  async #tellCaller(tell: () => void | Promise<void>): Promise<void> {
    try {
      await tell();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(callerError: unknown): void {
    this.callerError ??= callerError;
    this.#connection.close(callerError);
  }

  #failAfter(seconds: number, reason: string): void {
    // A harness that waits for a person is not hung, and the answer starts the timer again.
    this.#watchdog = setTimeout(() => this.#asking === 0 && this.#connection.close(new Error(reason)), seconds * 1000);
  }

  #warn(warning: string): void {
    if (this.#warnings.size < MAX_WARNINGS) this.#warnings.add(warning);
  }
}
