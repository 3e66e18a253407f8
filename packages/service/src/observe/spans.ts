// Spans, as OpenTelemetry's conventions for generative AI describe them. A trace is named after its tree and a run's
// span after the run, so any process can place a span without being handed a context.
import {
  type Change,
  dueAtOf,
  type Ended,
  type Model,
  type Provider,
  type Run,
  treeIdOf,
  type Usage,
  usableModels,
  type VendorId,
  vendorOf,
} from '@brood/shared';
import type { ModelCallReport, ToolCallReport } from './call-observer.ts';

/** Where the conventions call a vendor by another name than Brood does. */
const VENDOR_NAMES: Partial<Record<VendorId, string>> = {
  google: 'gcp.gemini',
  'google-vertex': 'gcp.vertex_ai',
  'amazon-bedrock': 'aws.bedrock',
  azure: 'azure.ai.openai',
  mistral: 'mistral_ai',
  xai: 'x_ai',
};

type Attributes = Record<string, string | number | boolean | undefined>;

export interface FinishedSpan {
  name: string;
  /** It is a request to another server. */
  isClient?: boolean;
  traceId: string;
  /** Random if absent. */
  spanId?: string;
  parentId?: string;
  from: number;
  to: number;
  attributes: Attributes;
  errorType?: string;
}

const traceIdOf = (run: Run): string => treeIdOf(run).replaceAll('-', '');
const spanIdOf = (runId: string): string => runId.replaceAll('-', '').slice(-16);

const usageAttributes = (usage: Usage): Attributes => ({
  'gen_ai.usage.input_tokens': usage.inputTokens,
  'gen_ai.usage.output_tokens': usage.outputTokens,
  'gen_ai.usage.cache_read.input_tokens': usage.cachedInputTokens,
  'brood.usage.usd': usage.usd,
});

function providerNameOf(provider: Provider): string {
  const vendor = vendorOf(provider);
  return vendor ? (VENDOR_NAMES[vendor] ?? vendor) : provider.id;
}

const modelAttributes = ({ id, provider }: Model): Attributes => ({
  'gen_ai.provider.name': providerNameOf(provider),
  'gen_ai.request.model': id,
  'brood.provider.id': provider.id,
});

/** Only the host and port, since the rest of an address may hold a key. */
function serverAttributes({ provider }: Model): Attributes {
  const url = URL.parse(provider.baseUrl ?? '');
  if (!url) return {};
  const { hostname, port, protocol } = url;
  return { 'server.address': hostname, 'server.port': Number(port) || (protocol === 'http:' ? 80 : 443) };
}

function operation(run: Run, name: string, subject: string, attributes: Attributes) {
  return {
    name: `${name} ${subject}`,
    traceId: traceIdOf(run),
    attributes: {
      'gen_ai.operation.name': name,
      'gen_ai.agent.name': run.spec.agentId,
      // A session's key can hold a person's id on a channel.
      'gen_ai.conversation.id': run.spec.incarnation,
      'brood.run.id': run.id,
      ...attributes,
    },
  };
}

/** The model that the run asks first. The change that ends a run also saves its session. */
function firstChoiceOf(change: Change, run: Run): Attributes {
  const { sessionKey, agentId, authority } = run.spec;
  const session = change.sessions.get(sessionKey)?.before;
  if (session?.harness) return { 'gen_ai.provider.name': agentId };
  const [model] = session
    ? usableModels({ config: change.config, agent: change.agent(agentId), session, run, authority })
    : [];
  return model ? modelAttributes(model) : {};
}

export function runSpan(change: Change, run: Run, ending: Ended): FinishedSpan {
  const { agentId, createdAt, lineage } = run.spec;
  const { startedAt, usage } = run.progress;
  const treeId = treeIdOf(run);
  return {
    ...operation(run, 'invoke_agent', agentId, {
      'gen_ai.agent.id': agentId,
      'brood.tree.id': treeId,
      'brood.run.status': ending.status,
      'brood.run.start_delay_ms': startedAt && startedAt - dueAtOf(run),
      ...firstChoiceOf(change, run),
      ...usageAttributes(usage),
    }),
    spanId: spanIdOf(run.id),
    parentId: run.id === treeId ? undefined : spanIdOf(lineage.at(-1) ?? treeId),
    from: createdAt,
    to: ending.endedAt,
    errorType: ending.status === 'failed' || ending.status === 'timeout' ? ending.code : undefined,
  };
}

export function modelCallSpan(report: ModelCallReport, now: number): FinishedSpan {
  const { run, model, maxOutputTokens, isCompaction, durationMs, firstOutputMs, usage, errorKind } = report;
  return {
    ...operation(run, 'chat', model.id, {
      ...modelAttributes(model),
      ...serverAttributes(model),
      'gen_ai.request.max_tokens': maxOutputTokens,
      'gen_ai.request.stream': true,
      'gen_ai.response.time_to_first_chunk': firstOutputMs && firstOutputMs / 1000,
      'brood.compaction': isCompaction || undefined,
      ...(usage && usageAttributes(usage)),
    }),
    isClient: true,
    parentId: spanIdOf(run.id),
    from: now - durationMs,
    to: now,
    errorType: usage ? undefined : (errorKind ?? 'aborted'),
  };
}

export function toolCallSpan({ run, tool, durationMs, isError }: ToolCallReport, now: number): FinishedSpan {
  return {
    ...operation(run, 'execute_tool', tool, { 'gen_ai.tool.name': tool, 'gen_ai.tool.type': 'function' }),
    parentId: spanIdOf(run.id),
    from: now - durationMs,
    to: now,
    errorType: isError ? 'tool_error' : undefined,
  };
}
