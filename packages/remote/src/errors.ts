/** The machine is gone, cannot be reached, or is not the one that was configured. */
export class MachineLost extends Error {
  override name = 'MachineLost';

  constructor(reason: string, cause?: unknown) {
    super(`The machine is lost: ${reason.trim()}`, { cause });
  }
}

/** One shell ended in the middle of a call, on a machine that may be healthy. */
export class ShellDisconnected extends Error {
  constructor() {
    super('The connection to the machine broke.');
  }
}
