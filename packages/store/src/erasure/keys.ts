import { PREFIX, under } from '../keys.ts';

export const erasureKeys = {
  /** An `Erasure`, and the channel on which its next step is announced. */
  record: under('erasure'),
  /** Sorted set of its `ErasureMark`s, by their times. Under `SWEEP`, those of all that are being swept together. */
  marks: under('erasure-marks'),
  /** Set of its `ErasureTask`s. */
  tasks: under('erasure-tasks'),
  /** Set of the keys of the runs and tombstones that the mover has yet to delete for it. */
  awaited: under('erasure-awaited'),
  /** Set of sentences on what it has left in place. */
  kept: under('erasure-kept'),
  /** Set of the erasures whose copies are due to be swept. */
  sweepQueue: `${PREFIX}erasure-sweeps`,
  /** Hash, by a data folder's id: the erasures that it has yet to be cleared for, each with its principal or ''. */
  ofFolder: under('erasure-folder'),
  /** While it exists, no sweep begins, or no rewrite of Redis's log. */
  pause: under('erasure-pause'),
};

export const SWEEP = 'sweep';
