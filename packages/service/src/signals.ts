import { constants } from 'node:os';
import { isatty } from 'node:tty';

/** One Ctrl-C arrives from the terminal and again from each launcher that forwards it, such as npm. */
const SAME_SIGNAL_MS = 300;
/** Start-up may be waiting for a Redis that never comes; a signal waits only this long for it to finish. */
const START_GRACE_MS = 3000;

interface Stoppable {
  stop(): Promise<void>;
  reload?(): Promise<void>;
  /** How long `stop` may take. Whatever is cut off then is taken over, as after a crash. */
  stopTimeoutMs: number;
}

/**
 * On SIGTERM or SIGINT, stops what is starting or started, then exits. A second signal exits at once. SIGHUP reloads,
 * unless it means that the process's terminal has closed.
 */
export function stopOnSignal(starting: Promise<Stoppable>): void {
  let firstAt: number | undefined;

  async function onSignal(signal: NodeJS.Signals) {
    const exitNow = () => process.exit(128 + constants.signals[signal]);
    if (firstAt !== undefined) {
      if (performance.now() - firstAt > SAME_SIGNAL_MS) exitNow();
      return;
    }
    firstAt = performance.now();
    const startTimeout = setTimeout(exitNow, START_GRACE_MS);
    const started = await starting.catch(() => undefined);
    if (!started) return; // Whoever started it reports the failure.
    clearTimeout(startTimeout);
    setTimeout(exitNow, started.stopTimeoutMs);
    await started.stop();
    process.exit(0);
  }

  const terminals = [0, 1, 2].filter(isatty);
  async function onHangUp() {
    // Nothing could be logged any more, so the work is left to be taken over, as after a crash.
    if (!terminals.every(isatty)) process.removeAllListeners('SIGHUP').kill(process.pid, 'SIGHUP');
    else await (await starting.catch(() => undefined))?.reload?.();
  }

  process.on('SIGTERM', onSignal).on('SIGINT', onSignal).on('SIGHUP', onHangUp);
}
