import { createHash } from 'node:crypto';
import type { Service, ServiceContext } from '@brood/service';
import { type Config, Contention } from '@brood/shared';
import type { Claim, Consumer } from '@brood/store';
import { CrashIsolation } from './crash-isolation.ts';
import { eraseFilesWhenAsked } from './erase-files.ts';
import { CallReporter } from './model/call-reporter.ts';
import { HealthChecks } from './model/health-checks.ts';
import { Runners } from './runners.ts';
import { sweepRegularly } from './sweep.ts';
import { Draining } from './turn/early-exits.ts';
import { TurnMemory } from './turn/memory.ts';

const CUT_OFF_CHECK_MS = 1000;
/** Beyond its slots, an executor keeps so many more for principals that are not the ones filling them. */
const SPARE_SHARE = 0.1;

/** Changes with whatever decides which models a run may call, and how. */
function modelSettingsOf({ providers, agents }: Config): string {
  const choices = [...agents.values()].map(({ model, subagents }) => [model, subagents.model]);
  return createHash('sha256')
    .update(JSON.stringify([[...providers.values()], choices]))
    .digest('hex');
}

export async function start(context: ServiceContext): Promise<Service> {
  const { store, config, metrics } = context;
  const memory = new TurnMemory((claim, bytes) => turns.setBytes(claim, bytes));
  const isolation = new CrashIsolation(store);
  const contention = new Contention();
  const killers = new Map<Claim, () => void>();
  const runners = new Runners(context, {
    callReporter: new CallReporter(store),
    healthChecks: new HealthChecks(),
    contention,
    memory,
    killers,
    turns: metrics.counter('brood_turns_total', 'Turns that this executor has taken.'),
    modelCalls: metrics.counter('brood_model_calls_total', 'Model calls that this executor has made.'),
  });
  await store.providers.adoptSettings(modelSettingsOf(config));
  // Before any turn, whose new files would be erased too.
  const stopErasing = await eraseFilesWhenAsked(context);
  const turns: Consumer = await store.consume('run-executor', {
    slots: config.executor.slots,
    spareSlots: Math.floor(config.executor.slots * SPARE_SHARE),
    contention,
    room: () => (isolation.isExclusive ? undefined : memory.room),
    work: (claim) => memory.hold(claim, () => isolation.run(claim, () => runners.takeTurn(claim))),
  });
  metrics.gauge('brood_turns_in_flight', 'Turns that this executor is running.', () => turns.claims.size);
  metrics.gauge('brood_turn_bytes', 'Bytes of the tasks and contexts of those turns.', () => memory.bytes);

  // An executor that cannot reach Redis cannot be told that its turns are another's now, so it assumes that they are.
  const watchdog = setInterval(() => {
    if (store.fleet.isCutOff) for (const killProcesses of killers.values()) killProcesses();
  }, CUT_OFF_CHECK_MS);

  const stopSweeping = sweepRegularly(context);

  return {
    async reconfigure() {
      const [before, now] = [modelSettingsOf(runners.config), modelSettingsOf(context.config)];
      runners.reconfigure();
      if (now !== before) await store.providers.adoptSettings(now, true);
    },
    async stop() {
      runners.drain();
      stopSweeping();
      const deadline = setTimeout(() => {
        for (const claim of turns.claims.values()) claim.abort(new Draining());
      }, config.executor.drainSeconds * 1000);
      await turns.stop();
      clearTimeout(deadline);
      clearInterval(watchdog);
      await Promise.all([runners.close(), stopErasing()]);
    },
  };
}
