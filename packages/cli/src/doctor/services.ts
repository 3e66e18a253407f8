import type { Brood } from '@brood/client';
import { type FleetView, needsOperator, type ProviderStatus } from '@brood/shared';
import { SERVICES } from '../services.ts';
import { pluralise } from '../terminal/format.ts';
import { CHECK_TIMEOUT_MS, type Finding, findingsOf } from './finding.ts';
import { checkFleet } from './fleet.ts';

const { ok, warn, fail } = findingsOf('services');

export async function checkServices(brood: Brood | undefined): Promise<Finding[]> {
  if (!brood) return [warn('no Brood is running', 'Start one with `brood up`, or set BROOD_URL.')];
  const signal = AbortSignal.timeout(CHECK_TIMEOUT_MS);
  const fleet = await brood.request<FleetView>('GET', '/v1/fleet', { signal }).catch((error: Error) => error);
  if (signal.aborted) return [fail('the gateway cannot take work', 'Its /readyz says why; Redis may be down.')];
  if (fleet instanceof Error) return [fail(fleet.message, 'Set BROOD_TOKEN to the admin token.')];

  return [
    ...checkReplicas(fleet),
    ...(await checkHistory(brood)),
    ...checkFleet(fleet),
    ...fleet.providers.map(checkModel),
  ];
}

/** Every list reads the database. */
function checkHistory(brood: Brood): Promise<Finding[]> {
  const fix = "The gateway's log says why. Live work goes on, but Redis grows until the database is back.";
  return brood.request('GET', '/v1/runs?limit=1', { signal: AbortSignal.timeout(CHECK_TIMEOUT_MS) }).then(
    () => [],
    () => [findingsOf('history').fail('the history database cannot be read', fix)],
  );
}

function checkModel({ model, cause, reason, callsPerSecond, waiting }: ProviderStatus): Finding {
  const findings = findingsOf(model);
  const rate = callsPerSecond && `held to ${Number(callsPerSecond.toPrecision(2))} calls a second`;
  const detail = [`${pluralise(waiting, 'run')} waiting`, rate, reason].filter(Boolean).join('; ');
  if (cause === 'busy') return findings.ok(detail);
  if (!needsOperator(cause))
    return findings.warn(detail, 'Runs go on by themselves. A fallback model spares them the wait.');
  const fix =
    cause === 'key'
      ? 'Set a valid key, and run `brood reload`; a key from the environment takes a restart of the executors.'
      : 'See the plan and billing at the provider.';
  return findings.fail(detail, `${fix} The runs that wait then go on.`);
}

function checkReplicas(fleet: FleetView): Finding[] {
  // The gateway has just answered. The others are known by the work that they take.
  const services = Object.keys(SERVICES)
    .filter((name) => name !== 'gateway')
    .map((name) => ({ name, replicas: fleet.members.filter((member) => name in member.services).length }));
  // Only cloud profiles give placement anything to do.
  const hasCloudProfiles = fleet.members.some(({ config }) => config.names.profile);
  const needsPlacement = hasCloudProfiles || Boolean(fleet.depths.placement);
  const missing = services.filter(({ name, replicas }) => replicas === 0 && (name !== 'placement' || needsPlacement));
  if (missing.length === 0)
    return [ok(['gateway', ...services.map(({ name, replicas }) => `${replicas} ${name}`)].join(', '))];
  return missing.map(({ name }) =>
    fail(
      `no ${name} is running, with ${fleet.depths[name] ?? 0} waiting for it`,
      `Run \`brood service ${name} --port 0\`.`,
    ),
  );
}
