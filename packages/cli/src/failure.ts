import { oneLine } from './terminal/text.ts';

/** Ends a command with a status other than 1. */
export class Failure extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number) {
    super(message);
    this.exitCode = exitCode;
  }
}

function lineFor(error: Error & { code?: string }): string {
  // Of a token that once worked, the gateway says why it no longer does.
  if (error.code !== 'unauthorized' || error.message.startsWith('This token')) return oneLine(error.message);
  return 'Brood refused the token: set BROOD_TOKEN to the one that it was started with, or one from `brood token create`';
}

export async function exitWith(error: unknown): Promise<never> {
  const showStack = !(error instanceof Error) || ['debug', 'trace'].includes(process.env.BROOD_LOG_LEVEL ?? '');
  console.error('brood:', showStack ? error : lineFor(error));
  // Exiting drops whatever a slow reader has not taken yet.
  for (const stream of [process.stdout, process.stderr]) {
    await new Promise((flushed) => stream.on('error', flushed).write('', flushed));
  }
  process.exit(error instanceof Failure ? error.exitCode : 1);
}
