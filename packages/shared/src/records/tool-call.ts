/**
 * The state of a tool call, from when it may have had an effect until its result has been read. A call in the transcript
 * with neither a record nor a result has not been started.
 */
export type ToolCallRecord =
  /** It is being made. An executor that finds this on taking the turn knows that it was interrupted. */
  | { status: 'started' }
  /** It waits for other runs, and is made again to get its result. */
  | { status: 'waiting'; for: 'runs' }
  /** It waits for a queue worker's answer. */
  | { status: 'waiting'; for: 'job'; deadline: number }
  /** The model has been told that a queue worker has the job, and the worker's answer comes as a later turn. */
  | { status: 'answered'; for: 'job' };

/** By `toolCallKey`. */
export type ToolCallRecords = Record<string, ToolCallRecord>;

/** Names a call within its run: by its reply's position in the history, and its own among that reply's calls. */
export const toolCallKey = (reply: number, call: number): string => `${reply}-${call}`;

export const toolJobId = (runId: string, key: string): string => `${runId}-${key}`;

/** What a tool call is waiting for: `count` of these runs to end, or the deadline. */
export interface CallWait {
  runIds: string[];
  count: number;
  deadline: number;
}
