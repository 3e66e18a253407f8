import { setTimeout as sleep } from 'node:timers/promises';
import type { PrometheusContentType, Registry } from 'prom-client';

/** A gauge that asks a Redis that is down must not hold up the scrape, which is then needed most. */
const GAUGE_TIMEOUT_MS = 2000;

type Read = () => number | Promise<number>;
type Labels = Record<string, string>;
type ReadAll = () => Promise<[Labels, number][]>;

/** Each call names one series. Those of one name have the same label names. */
export interface Metrics {
  counter(name: string, help: string, labels?: Labels): { inc(by?: number): void };
  gauge(name: string, help: string, read: Read, labels?: Labels): void;
  /** A gauge whose series are known only when it is read. Values with the same labels are added up. */
  gauges(name: string, help: string, read: ReadAll): void;
  /** `buckets` are upper bounds, in rising order. */
  histogram(name: string, help: string, buckets: number[], labels?: Labels): { observe(value: number): void };
}

interface Series {
  name: string;
  help: string;
  labels: Labels;
}

class Histogram {
  readonly #series: Series;
  readonly #bounds: number[];
  /** For each bound, the values above the one before it. */
  readonly #counts: number[];
  #sum = 0;

  constructor(series: Series, buckets: number[]) {
    this.#series = series;
    this.#bounds = [...buckets, Number.POSITIVE_INFINITY];
    this.#counts = this.#bounds.map(() => 0);
  }

  observe(value: number): void {
    const index = this.#bounds.findIndex((bound) => value <= bound);
    this.#counts[index] = (this.#counts[index] ?? 0) + 1;
    this.#sum += value;
  }

  /** As prom-client's `getMetricsAsJSON` would give it. Its own histograms take only single values. */
  toJSON() {
    const { name, help, labels } = this.#series;
    let count = 0;
    const buckets = this.#bounds.map((bound, index) => {
      count += this.#counts[index] ?? 0;
      const le = Number.isFinite(bound) ? bound : '+Inf';
      return { metricName: `${name}_bucket`, labels: { ...labels, le }, value: count };
    });
    const sum = { metricName: `${name}_sum`, labels, value: this.#sum };
    const values = [...buckets, sum, { metricName: `${name}_count`, labels, value: count }];
    return { name, help, type: 'histogram', aggregator: 'sum', values };
  }
}

type MetricOptions = { name: string; help: string; labelNames: string[]; registers: Registry[] };

const keyOf = (name: string, labels: Labels): string => name + JSON.stringify(labels);

/** Keeps plain numbers, so that prom-client is loaded at the first scrape and not at start-up. */
export class ProcessMetrics implements Metrics {
  readonly #counters = new Map<string, Series & { total: number }>();
  readonly #gauges = new Map<string, { name: string; help: string; read: ReadAll }>();
  readonly #histograms = new Map<string, Histogram>();
  #registry?: Registry;

  counter(name: string, help: string, labels: Labels = {}) {
    const counter = this.#counters.get(keyOf(name, labels)) ?? { name, help, labels, total: 0 };
    this.#counters.set(keyOf(name, labels), counter);
    return {
      inc(by = 1) {
        counter.total += by;
      },
    };
  }

  gauge(name: string, help: string, read: Read, labels: Labels = {}): void {
    this.#gauges.set(keyOf(name, labels), { name, help, read: async () => [[labels, await read()]] });
  }

  gauges(name: string, help: string, read: ReadAll): void {
    this.#gauges.set(name, { name, help, read });
  }

  histogram(name: string, help: string, buckets: number[], labels: Labels = {}): Histogram {
    const key = keyOf(name, labels);
    const histogram = this.#histograms.get(key) ?? new Histogram({ name, help, labels }, buckets);
    this.#histograms.set(key, histogram);
    return histogram;
  }

  async scrape(): Promise<{ contentType: string; text: string }> {
    const { AggregatorRegistry, Counter, Gauge, Registry, collectDefaultMetrics } = await import('prom-client');
    if (!this.#registry) {
      this.#registry = new Registry();
      collectDefaultMetrics({ register: this.#registry });
    }
    const ours = new Registry();
    const metric = <Metric>(Kind: new (options: MetricOptions) => Metric, series: Series) => {
      const { name, help, labels } = series;
      const known = ours.getSingleMetric(name) as Metric | undefined;
      return known ?? new Kind({ name, help, labelNames: Object.keys(labels), registers: [ours] });
    };
    for (const series of this.#counters.values()) metric(Counter, series).inc(series.labels, series.total);
    await Promise.all(
      this.#gauges.values().map(async ({ name, help, read }) => {
        for (const [labels, value] of await readInTime(read)) metric(Gauge, { name, help, labels }).inc(labels, value);
      }),
    );
    const histograms = AggregatorRegistry.aggregate<PrometheusContentType>([
      [...this.#histograms.values()].map((one) => one.toJSON()),
    ]);
    return { contentType: ours.contentType, text: await Registry.merge([this.#registry, ours, histograms]).metrics() };
  }
}

/** A gauge that cannot be read is left out, which Prometheus shows as a gap. */
async function readInTime(read: ReadAll): ReturnType<ReadAll> {
  try {
    return await Promise.race([read(), sleep(GAUGE_TIMEOUT_MS, [], { ref: false })]);
  } catch {
    return [];
  }
}
