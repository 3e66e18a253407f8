import { resolveConfig } from '@brood/shared';
import { prepareTour } from '../demo/tour.ts';
import { report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { withTemporaryBrood } from '../temporary-brood.ts';

export async function demo(flags: { json?: boolean }): Promise<void> {
  const interrupted = interruptSignal();
  const { config, run } = prepareTour(resolveConfig({}, { env: {}, baseDir: process.cwd() }));
  report(await withTemporaryBrood({ config }, process.env.BROOD_DATA_DIR, (client) => run(client, interrupted)), flags);
  console.error('\nFor real work, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, and try `brood run "…"`.');
}
