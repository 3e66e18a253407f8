// The checks that depend on where they are made: by doctor itself, or by each running process for what it uses.
import type { Config, Finding } from '@brood/shared';
import type { ServiceName } from '../services.ts';
import { collectFindings, findingsOf } from './finding.ts';
import { checkGit, checkSandbox, checkWorkspaces } from './host.ts';
import { checkProviders } from './providers.ts';

const USING_FOLDERS: ServiceName[] = ['run-executor', 'worktree-provisioner', 'placement'];

/** `elsewhere` are the folders that other processes have. */
export async function checkConfiguration(config: Config, file?: string, elsewhere?: string[]): Promise<Finding[]> {
  const source = findingsOf('configuration').ok(file ?? 'no file, so the defaults; `brood init` writes one');
  return [source, ...(await checkWorkspaces(config, elsewhere)), ...(await checkProviders(config))];
}

export const checkPrograms = (): Promise<Finding[]> => collectFindings({ sandbox: checkSandbox(), git: checkGit() });

export async function checkProcess(
  services: ServiceName[],
  ...configuration: Parameters<typeof checkConfiguration>
): Promise<Finding[]> {
  return collectFindings({
    ...(services.includes('run-executor') && { configuration: checkConfiguration(...configuration) }),
    ...(services.some((name) => USING_FOLDERS.includes(name)) && { programs: checkPrograms() }),
  });
}
