import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { loadConfig, runServices } from '@brood/service';
import { ignoring } from '@brood/shared';
import { onTestFinished } from 'vitest';
import { SERVICES } from '../../packages/cli/src/services.ts';
import { apiAt } from './api.ts';

/**
 * Services in this process, with a data folder, a generated admin token and a configuration file of their own. Their
 * workspace is their own too, unless one is given. `configure` rewrites the file, with these sections over the world's.
 */
export async function startHost(
  world,
  name,
  { services = Object.keys(SERVICES), config = {}, env = {}, ...given } = {},
) {
  const folder = join(world.folder, name);
  const { workspace = join(folder, 'workspace'), dataDir = join(folder, 'data') } = given;
  const file = join(folder, 'brood.json5');
  await Promise.all([folder, workspace, dataDir].map((path) => mkdir(path, { recursive: true })));
  // Hosts need one database. This stands in for the PostgreSQL of test/hosts.
  await symlink(join(world.folder, 'history.db'), join(dataDir, 'history.db')).catch(ignoring('EEXIST'));
  const configure = ({ agents, ...sections }) => {
    const defaults = { ...world.settings.agents.defaults, workspace };
    return writeFile(
      file,
      JSON.stringify({ ...world.settings, ...sections, agents: { ...world.settings.agents, defaults, ...agents } }),
    );
  };
  await configure(config);
  const reread = () => loadConfig(file, { env });
  const running = await runServices({
    ...(await reread()),
    services: Object.fromEntries(services.map((service) => [service, SERVICES[service]()])),
    reread,
    redisUrl: world.redisUrl,
    dataDir,
    name,
    port: 0,
    env,
  });
  onTestFinished(running.stop);
  return {
    ...running,
    folder,
    workspace,
    dataDir,
    file,
    configure,
    api: apiAt(running.url, await running.adminToken()),
  };
}
