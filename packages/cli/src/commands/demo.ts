import { resolveConfig } from '@brood/shared';
import { prepareTour } from '../demo/tour.ts';
import { report } from '../follow.ts';
import { interruption } from '../interrupt-signal.ts';
import { withOwnBrood } from '../temporary-brood.ts';

export async function demo(flags: { json?: boolean }): Promise<void> {
  const interrupted = interruption();
  const { config, take } = prepareTour(resolveConfig({}, { env: {}, baseDir: process.cwd() }));
  report(await withOwnBrood({ config }, process.env.BROOD_DATA_DIR, (client) => take(client, interrupted)), flags);
  console.error('\nFor real work, set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, and try `brood run "…"`.');
}
