import { setTimeout as sleep } from 'node:timers/promises';
import type { ErasureView } from '@brood/shared';
import type { ErasureRequest, Transport } from './transport.ts';
import type { Abortable } from './types.ts';

const POLL_MS = { min: 100, max: 5000 };

/** An erasure that Brood has durably accepted. It goes on whether or not anyone waits for it. */
export interface ErasureHandle {
  erasureId: string;
  /** How far it has come. */
  status(): Promise<ErasureView>;
  /** Resolves when the text is gone from every store. */
  finished(options?: Abortable): Promise<ErasureView>;
}

export function erasureHandle(transport: Promise<Transport>, erasureId: string): ErasureHandle {
  const status = async () => (await transport).erasure(erasureId);
  async function finished({ signal }: Abortable = {}): Promise<ErasureView> {
    for (let delayMs = POLL_MS.min; ; delayMs = Math.min(delayMs * 1.2, POLL_MS.max)) {
      const view = await status();
      if (view.step === 'done') return view;
      await sleep(delayMs, undefined, { signal });
    }
  }
  return { erasureId, status, finished };
}

export async function erase(transport: Promise<Transport>, request: ErasureRequest): Promise<ErasureHandle> {
  return erasureHandle(transport, (await (await transport).erase(request)).erasureId);
}
