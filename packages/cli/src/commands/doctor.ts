import { type LoadedConfig, loadConfig } from '@brood/service';
import { messageOf } from '@brood/shared';
import type { ClientFlags } from '../connect.ts';
import { type Finding, findingsOf } from '../doctor/finding.ts';
import { checkGit, checkSandbox, checkWorkspaces } from '../doctor/host.ts';
import { checkProviders } from '../doctor/providers.ts';
import { checkRedis } from '../doctor/redis.ts';
import { checkServices } from '../doctor/services.ts';
import { paint, pluralise } from '../terminal/format.ts';
import { oneLine, printJson } from '../terminal/text.ts';

const MARKS = { ok: ['green', '✓'], warn: ['yellow', '!'], fail: ['red', '✗'] } as const;

async function checkConfiguration({ config, file }: LoadedConfig): Promise<Finding[]> {
  const found = findingsOf('configuration').ok(file ?? 'no file, so the defaults; `brood init` writes one');
  return [found, ...(await checkWorkspaces(config)), ...(await checkProviders(config))];
}

export async function doctor(flags: ClientFlags & { config?: string; redis?: string }): Promise<void> {
  const loading = loadConfig(flags.config);
  const hasCloudProfiles = loading.then(
    ({ config }) => Object.keys(config.cloudWorkers.profiles).length > 0,
    () => false,
  );
  const checks = {
    configuration: loading.then(checkConfiguration),
    redis: checkRedis(flags),
    sandbox: checkSandbox(),
    git: checkGit(),
    services: checkServices(flags, hasCloudProfiles),
  };
  // What a check throws already says what to do.
  const settled = Object.entries(checks).map(([name, check]) =>
    check.catch((error) => [findingsOf(name).fail(messageOf(error))]),
  );
  const findings = (await Promise.all(settled)).flat();

  if (flags.json) printJson(findings);
  else printFindings(findings);
  const failures = findings.filter(({ status }) => status === 'fail').length;
  if (failures > 0) throw new Error(`${pluralise(failures, 'check')} failed`);
}

function printFindings(findings: Finding[]): void {
  const width = Math.max(...findings.map(({ check }) => check.length));
  for (const { check, status, detail, fix } of findings) {
    const [colour, mark] = MARKS[status];
    console.log(`${paint(colour, mark)} ${check.padEnd(width)}  ${oneLine(detail)}`);
    if (fix) console.log(`  ${' '.repeat(width)}  ${paint('dim', '→')} ${fix}`);
  }
}
