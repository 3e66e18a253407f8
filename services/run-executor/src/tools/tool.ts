import type { HostAsker, Machine } from '@brood/machines';
import type { MediaFile, Network } from '@brood/shared';
import type { z } from 'zod';

export type ToolOutput = string | { text: string; files?: MediaFile[] };

export interface ToolContext {
  machine: Machine;
  network: Network;
  /** Present where a person can be asked for a host that `network` does not allow. */
  hostRequests?: HostAsker;
  /** Whether `tools.ask` names this URL's host. */
  needsApproval?(url: URL): boolean;
  signal: AbortSignal;
}

/** A tool that acts on the machine where the session's files are. */
export interface MachineTool<Args = unknown> {
  name: string;
  description: string;
  parameters: z.ZodType<Args>;
  /**
   * - `none`: safe to run again after a crash, and beside any other call.
   * - `files`: changes files, so it runs after the calls before it in the reply, and before those after it.
   * - `unknown`: runs beside other calls, but never a second time.
   */
  effects: 'none' | 'files' | 'unknown';
  /** Returns what the model reads. A thrown error's message goes to the model as a failed result. */
  run(args: Args, context: ToolContext): Promise<ToolOutput>;
}
