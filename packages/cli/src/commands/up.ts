import { loadConfig } from '@brood/service';
import { type ServeFlags, serve } from '../start-brood.ts';
import { dashboardLink } from '../terminal/links.ts';

export async function up(flags: ServeFlags & { tour?: boolean }): Promise<void> {
  const loaded = await loadConfig(flags.config);
  if (flags.tour) return (await import('../demo/up-with-tour.ts')).upWithTour(flags, loaded);
  const brood = await serve(flags, loaded);
  const link = dashboardLink(brood.dashboardUrl, await brood.adminToken());
  console.log(`Brood is up at ${link}\n\`brood info\` prints the admin token.`);
}
