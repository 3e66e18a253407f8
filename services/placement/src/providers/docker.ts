import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { dockerEngine } from '@brood/remote';
import type { ProfileOf } from '@brood/shared';
import { type Provider, pathIn, prepareMachine } from './provider.ts';

const INSTALLATION_LABEL = 'brood.installation';
/** Room for a parallel build, and an end to a fork bomb. */
const MAX_PROCESSES = 4096;
/** Time enough to pull a large image. */
const PROVISION_TIMEOUT_MS = 10 * 60_000;
/** For an engine that hangs. Removing a container with many files takes some seconds. */
const CALL_TIMEOUT_MS = 120_000;
/** Between polls of a container that another call is making or removing. */
const POLL_MS = 100;

const NOT_MODIFIED = 304;
const NOT_FOUND = 404;
const CONFLICT = 409;

/** Turns these HTTP statuses into results. */
function catchStatus<Status extends number>(...statuses: Status[]): (error: { statusCode?: number }) => Status {
  return (error) => {
    const status = statuses.find((each) => each === error.statusCode);
    if (status === undefined) throw error;
    return status;
  };
}

/** A container for each child. The engine allows a name once, which is what makes provisioning idempotent. */
export function dockerProvider(profile: ProfileOf<'docker'>, prefix: string): Provider {
  async function create(name: string, machineClass: string, abortSignal: AbortSignal): Promise<void> {
    const size = profile.machineClasses[machineClass];
    if (!size) throw new Error(`There is no machine class "${machineClass}".`);
    const docker = await dockerEngine(profile);
    const image = await docker
      .getImage(profile.image)
      .inspect({ abortSignal } as object)
      .catch(catchStatus(NOT_FOUND));
    if (image === NOT_FOUND) {
      const progress = await docker.pull(profile.image, { abortSignal });
      const events = await promisify(docker.modem.followProgress.bind(docker.modem))(progress);
      const failure = (events as { error?: string }[]).find((event) => event.error);
      if (failure) throw new Error(`Cannot pull ${profile.image}: ${failure.error}`);
    }
    const memoryBytes = size.memoryMb * 1024 ** 2;
    const created = await docker
      .createContainer({
        name,
        Image: profile.image,
        User: profile.user,
        Entrypoint: ['tail', '-f', '/dev/null'],
        Healthcheck: { Test: ['NONE'] },
        Labels: { [INSTALLATION_LABEL]: prefix },
        HostConfig: {
          Init: true,
          CapDrop: ['ALL'],
          SecurityOpt: ['no-new-privileges'],
          NetworkMode: profile.network,
          NanoCpus: Math.round(size.cpus * 1e9),
          Memory: memoryBytes,
          // This counts memory too, so there is no swap.
          MemorySwap: memoryBytes,
          PidsLimit: MAX_PROCESSES,
          // Work that has not been fetched outlasts a restart of the engine.
          RestartPolicy: { Name: 'unless-stopped' },
        },
        abortSignal,
      })
      .catch(catchStatus(CONFLICT));
    if (created === CONFLICT) await sleep(POLL_MS, undefined, { signal: abortSignal });
  }

  return {
    async provision(name, { machineClass }) {
      const abortSignal = AbortSignal.timeout(PROVISION_TIMEOUT_MS);
      const container = (await dockerEngine(profile)).getContainer(name);
      for (;;) {
        const found = await container.inspect({ abortSignal }).catch(catchStatus(NOT_FOUND));
        if (found !== NOT_FOUND) {
          await container.start({ abortSignal }).catch(catchStatus(NOT_MODIFIED));
          return prepareMachine(name, { via: 'docker', container: found.Id }, profile, pathIn(profile, ''));
        }
        await create(name, machineClass, abortSignal);
      }
    },

    async destroy(name) {
      const abortSignal = AbortSignal.timeout(CALL_TIMEOUT_MS);
      const container = (await dockerEngine(profile)).getContainer(name);
      const options = { force: true, v: true, abortSignal };
      while ((await container.remove(options).catch(catchStatus(NOT_FOUND, CONFLICT))) === CONFLICT) {
        await sleep(POLL_MS, undefined, { signal: abortSignal });
      }
    },

    async list() {
      const containers = await (await dockerEngine(profile)).listContainers({
        all: true,
        filters: { label: [`${INSTALLATION_LABEL}=${prefix}`] },
        abortSignal: AbortSignal.timeout(CALL_TIMEOUT_MS),
      });
      return containers.flatMap(({ Names }) => Names.map((name) => name.slice('/'.length)));
    },
  };
}
