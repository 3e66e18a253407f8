import type { Actor, CallWait, Change, SessionToolArgs, SessionToolName, ToolReply } from '@brood/shared';
import type { Store } from '@brood/store';
import type { Canceller } from '../commands/cancel.ts';

export const DEFAULT_WAIT_SECONDS = 30;

/** One call of a session tool, by a model or from outside. */
export interface Call {
  store: Store;
  canceller: Canceller;
  actor: Actor;
  /** When the call was first made. One that waits is made again until it has its result. */
  since: number;
  /** It must not wait: a message has come for its run. */
  interrupted: boolean;
  /** Whether it has had its effect already, at an earlier time that it was made. */
  tookEffect?(): Promise<boolean>;
  /** The part of a call that changes something. It gets the actor as it is at that commit. */
  once<T>(decide: (change: Change, actor: Actor) => Promise<T>): Promise<T>;
}

export type SessionTool<Name extends SessionToolName> = (call: Call, args: SessionToolArgs<Name>) => Promise<ToolReply>;

/** The wait for `count` of these runs, unless the call's time is up. */
export function waitFor(call: Call, runIds: string[], count: number, seconds: number): { wait: CallWait } | undefined {
  const deadline = call.since + seconds * 1000;
  return seconds > 0 && !call.interrupted && call.store.now() < deadline
    ? { wait: { runIds, count, deadline } }
    : undefined;
}
