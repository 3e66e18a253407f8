// Sends spans over OTLP. The exporter reads its address and headers from the OTEL_EXPORTER_OTLP_ variables.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Change, messageOf } from '@brood/shared';
import {
  DiagLogLevel,
  diag,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  TraceFlags,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BatchSpanProcessor, RandomIdGenerator, TracerProvider } from '@opentelemetry/sdk-trace';
import type { Logger } from '../logger.ts';
import type { CallObserver, ModelCallReport, ToolCallReport } from './call-observer.ts';
import { endingOf } from './run-transitions.ts';
import { type FinishedSpan, modelCallSpan, runSpan, toolCallSpan } from './spans.ts';

/** Room for a few thousand children that end together. Beyond it spans are dropped, and work goes on. */
const MAX_QUEUED_SPANS = 16_384;
/** How long stopping waits for a collector that may be down. */
const FLUSH_TIMEOUT_MS = 2000;

export class Traces implements CallObserver {
  readonly #now: () => number;
  readonly #log: Logger;
  readonly #provider: TracerProvider;
  readonly #tracer: Tracer;
  /** The SDK takes a span's ids only from its generator. */
  #starting: FinishedSpan | undefined;

  constructor(name: string, log: Logger, now: () => number) {
    const warn = (message: string) => log.warn(`traces: ${message}`);
    diag.setLogger({ error: warn, warn, info: warn, debug: warn, verbose: warn }, DiagLogLevel.WARN);
    const random = new RandomIdGenerator();
    this.#now = now;
    this.#log = log;
    this.#provider = new TracerProvider({
      resource: resourceFromAttributes({ 'service.name': name }).merge(detectResources({ detectors: [envDetector] })),
      idGenerator: {
        generateTraceId: () => this.#starting?.traceId ?? random.generateTraceId(),
        generateSpanId: () => this.#starting?.spanId ?? random.generateSpanId(),
      },
      spanProcessors: [new BatchSpanProcessor({ exporter: new OTLPTraceExporter(), maxQueueSize: MAX_QUEUED_SPANS })],
    });
    this.#tracer = this.#provider.getTracer('brood');
  }

  commit(change: Change): void {
    for (const { before, after } of change.runs.values()) {
      const ending = after && endingOf(before, after);
      if (ending) this.#send(runSpan(change, after, ending));
    }
  }

  modelCall(report: ModelCallReport): void {
    this.#send(modelCallSpan(report, this.#now()));
  }

  toolCall(report: ToolCallReport): void {
    this.#send(toolCallSpan(report, this.#now()));
  }

  #send(finished: FinishedSpan): void {
    const { name, isClient, traceId, parentId, from, to, attributes, errorType } = finished;
    const parent = parentId
      ? trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId: parentId, traceFlags: TraceFlags.SAMPLED })
      : ROOT_CONTEXT;
    this.#starting = finished;
    const kind = isClient ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const span = this.#tracer.startSpan(name, { kind, startTime: new Date(from), attributes }, parent);
    if (errorType) span.setAttribute('error.type', errorType).setStatus({ code: SpanStatusCode.ERROR });
    span.end(new Date(to));
  }

  async stop(): Promise<void> {
    const flushed = this.#provider.shutdown().catch((error) => this.#log.warn(`traces: ${messageOf(error)}`));
    await Promise.race([flushed, sleep(FLUSH_TIMEOUT_MS, undefined, { ref: false })]);
  }
}
