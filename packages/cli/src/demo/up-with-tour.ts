import { Brood as Client } from '@brood/client';
import type { LoadedConfig } from '@brood/service';
import { agentOf, DEFAULT_AGENT_ID, messageOf } from '@brood/shared';
import { CannotStart } from '../cannot-start.ts';
import { report } from '../follow.ts';
import { type ServeFlags, serve } from '../start-brood.ts';
import { dashboardLink } from '../terminal/links.ts';
import { oneLine } from '../terminal/text.ts';
import { prepareTour } from './tour.ts';

/** Starts Brood, shows a first fan-out, and says what to try next. */
export async function upWithTour(flags: ServeFlags, loaded: LoadedConfig): Promise<void> {
  const tour = prepareTour(loaded.config);
  const stopping = new AbortController();
  let touring: Promise<unknown> | undefined;
  async function beforeStop() {
    stopping.abort();
    await touring;
  }
  const brood = await serve(flags, { ...loaded, config: tour.config, beforeStop });
  const token = await brood.adminToken();
  const link = dashboardLink(brood.dashboardUrl, token);

  console.log(`Brood is up at ${brood.dashboardUrl}\n`);
  touring = tour
    .run(new Client({ url: brood.url, token }), stopping.signal)
    .then((ended) => report(ended, {}))
    .catch((error) => {
      if (error instanceof CannotStart) return error;
      if (!stopping.signal.aborted) console.error(`\nThe tour failed: ${oneLine(messageOf(error))}`);
    });
  const refusal = await touring;
  if (refusal) {
    await brood.stop();
    throw refusal;
  }
  const hasModel = agentOf(loaded.config, DEFAULT_AGENT_ID).model !== undefined;
  if (!stopping.signal.aborted) console.log(nextSteps(link, hasModel));
}

function nextSteps(link: string, hasModel: boolean): string {
  // Only npm's own scripts have a checkout's command on their path.
  const brood = process.env.npm_lifecycle_event === 'start' ? 'node_modules/.bin/brood' : 'brood';
  const needsModel = `
Real work needs a model. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY
and start again; for any other provider, see \`${brood} init\`.
`;
  return `
Brood stays up until Ctrl-C. The dashboard shows this tree:
  ${link}
${hasModel ? '' : needsModel}
In another terminal:
  ${hasModel ? `${brood} run "Have two children each review a file"` : `${brood} show last`}
  ${brood} ls        # recent runs
  ${brood} info      # the admin token, and the Redis URL for producers
  ${brood} doctor    # checks the set-up`;
}
