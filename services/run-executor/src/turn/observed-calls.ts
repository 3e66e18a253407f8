// Times model calls and tool calls, for metrics and traces.
import type { CallObserver } from '@brood/service';
import type { Run } from '@brood/shared';
import { callModel } from '../model/call-model.ts';
import { ModelError } from '../model/model-error.ts';
import type { ModelReply, ModelRequest } from '../model/types.ts';

export async function observedModelCall(
  calls: CallObserver,
  { run, isCompaction }: { run: Run; isCompaction: boolean },
  request: ModelRequest,
): Promise<ModelReply> {
  const { model, maxOutputTokens } = request;
  const startedAt = performance.now();
  let firstOutputMs: number | undefined;
  let reply: ModelReply | undefined;
  let errorKind: string | undefined;
  const onAccepted: ModelRequest['onAccepted'] = (spent) => {
    firstOutputMs = performance.now() - startedAt;
    request.onAccepted?.(spent);
  };
  try {
    reply = await callModel({ ...request, onAccepted });
    return reply;
  } catch (error) {
    if (error instanceof ModelError) errorKind = error.kind;
    throw error;
  } finally {
    const durationMs = performance.now() - startedAt;
    const usage = reply?.usage;
    calls.modelCall({ run, model, maxOutputTokens, isCompaction, durationMs, firstOutputMs, usage, errorKind });
  }
}
