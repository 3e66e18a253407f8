// A circuit breaker and a concurrency limit for each queue and webhook, kept per process.
import { backoffMs } from '@brood/shared';

const MAX_IN_FLIGHT_PER_WEBHOOK = 128;
/** Beyond this each webhook gets one request at a time, so that many which hang still leave slots for wakes. */
const MAX_IN_FLIGHT = 1000;
/** One result that is refused says little about the others. */
const DOWN_AFTER_FAILURES = 5;
/** A new result may probe a destination that is down, but no sooner than this after its last failure. */
const MIN_PROBE_GAP_MS = 1000;
const PROBES = { minDelayMs: 2 * MIN_PROBE_GAP_MS, maxDelayMs: 15_000 };

interface FailureStreak {
  /** In a row. */
  failures: number;
  failedProbes: number;
  at: number;
  error: string;
}

export class DestinationHealth {
  readonly #inFlight = new Map<string, number>();
  readonly #streak = new Map<string, FailureStreak>();
  #allInFlight = 0;

  /** Its last error, if it is down. */
  outageError(destination: string): string | undefined {
    const streak = this.#streak.get(destination);
    return streak && streak.failures >= DOWN_AFTER_FAILURES ? streak.error : undefined;
  }

  canSend(destination: string, now: number): boolean {
    const inFlight = this.#inFlight.get(destination) ?? 0;
    if (this.outageError(destination) !== undefined)
      return inFlight === 0 && now - (this.#streak.get(destination)?.at ?? 0) >= MIN_PROBE_GAP_MS;
    // A queue is in our own Redis, and cannot hang by itself.
    if (destination.startsWith('queue:') || inFlight === 0) return true;
    return inFlight < MAX_IN_FLIGHT_PER_WEBHOOK && this.#allInFlight < MAX_IN_FLIGHT;
  }

  /** Counts an attempt as under way. The returned function takes its error, if it had one. */
  begin(destination: string): (error: string | undefined, now: number) => void {
    const isProbe = this.outageError(destination) !== undefined;
    this.#count(destination, 1);
    return (error, at) => {
      this.#count(destination, -1);
      if (error === undefined) return void this.#streak.delete(destination);
      const { failures = 0, failedProbes = 0 } = this.#streak.get(destination) ?? {};
      this.#streak.set(destination, {
        failures: failures + 1,
        failedProbes: failedProbes + Number(isProbe),
        at,
        error,
      });
    };
  }

  probeDelayMs(destination: string): number {
    return backoffMs(this.#streak.get(destination)?.failedProbes ?? 0, PROBES);
  }

  /** How many deliveries to unpark after one has succeeded. The rate doubles with each round, up to the limit. */
  unparkCount(destination: string): number {
    return (this.#inFlight.get(destination) ?? 0) < MAX_IN_FLIGHT_PER_WEBHOOK / 2 ? 2 : 1;
  }

  #count(destination: string, by: number): void {
    const count = (this.#inFlight.get(destination) ?? 0) + by;
    this.#allInFlight += by;
    if (count === 0) this.#inFlight.delete(destination);
    else this.#inFlight.set(destination, count);
  }
}
