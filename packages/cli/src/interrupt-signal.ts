import { constants } from 'node:os';
import { Failure } from './failure.ts';

/** Cancelling and cleaning up take a moment. This is for when they hang. */
const GIVE_UP_MS = 10_000;

/** Aborts on Ctrl-C, SIGTERM or a closed terminal, and leaves the process running to clean up. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    const exitCode = 128 + constants.signals[name];
    process.on(name, () => {
      controller.abort(new Failure('cancelled', exitCode));
      setTimeout(() => process.exit(exitCode), GIVE_UP_MS).unref();
    });
  }
  return controller.signal;
}
