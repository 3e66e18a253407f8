import { createHash } from 'node:crypto';
import { MachineLost, RemoteConnection, sh } from '@brood/remote';
import { installationId, type ServiceContext } from '@brood/service';
import type { Address, MachineChoice, Profile } from '@brood/shared';
import { commandProvider } from './providers/command.ts';
import { dockerProvider } from './providers/docker.ts';
import type { Provider } from './providers/provider.ts';
import { sshProvider } from './providers/ssh.ts';

const digest = (text: string, digits: number) => createHash('sha256').update(text).digest('hex').slice(0, digits);

export type Inspection = { state: 'ready' } | { state: 'gone' | 'unreachable'; reason: string };

/**
 * One installation's machines, on any provider. They go by names that are made from the installation and an id, so a
 * machine can be found and destroyed even if its address was never stored.
 */
export class PlacedMachines {
  readonly #prefix: string;
  readonly #ownName: RegExp;

  constructor(installation: string) {
    this.#prefix = `brood-${digest(installation, 12)}-`;
    this.#ownName = new RegExp(`^${this.#prefix}[0-9a-f]{20}$`);
  }

  /** Valid as a host name, and so as the name of a container, a folder or a cloud's machine. */
  nameOf(id: string): string {
    return this.#prefix + digest(id, 20);
  }

  /** Idempotent: repeats return the same machine. After a failure, `destroy` removes whatever was made. */
  provision({ id, profile, ...choice }: { id: string; profile: Profile } & MachineChoice): Promise<Address> {
    return this.#providerOf(profile).provision(this.nameOf(id), choice);
  }

  /** `gone` is permanent. `unreachable` may be temporary, and the machine may still hold work. */
  async inspect(address: Address, profile: Profile): Promise<Inspection> {
    try {
      const found = await new RemoteConnection({ route: address.route }, profile).run(
        sh`[ ! -d ${address.folder} ] || echo here`,
      );
      return found.length > 0 ? { state: 'ready' } : { state: 'gone', reason: 'Its folder has been removed.' };
    } catch (error) {
      if (!(error instanceof MachineLost)) throw error;
      // Only the hosts of a pool know what they hold, so their silence proves nothing.
      const names = profile.provider === 'ssh' ? undefined : await this.list(profile).catch(() => undefined);
      return { state: names?.includes(address.name) === false ? 'gone' : 'unreachable', reason: error.message };
    }
  }

  /** Throws unless the machine is known to be gone. */
  async destroy(name: string, profile: Profile): Promise<void> {
    if (!this.#ownName.test(name)) throw new Error(`${name} is not a machine of this installation.`);
    await this.#providerOf(profile).destroy(name);
  }

  /** The names of our machines, with those of other profiles that share the engine, hosts or cloud account. */
  async list(profile: Profile): Promise<string[]> {
    return [...new Set(await this.#providerOf(profile).list())].filter((name) => this.#ownName.test(name));
  }

  #providerOf(profile: Profile): Provider {
    switch (profile.provider) {
      case 'docker':
        return dockerProvider(profile, this.#prefix);
      case 'ssh':
        return sshProvider(profile, this.#prefix);
      case 'command':
        return commandProvider(profile, this.#prefix);
    }
  }
}

/** By the installation's id, two Broods on one provider leave each other alone. */
export const machinesOf = async ({ store, dataDir }: ServiceContext): Promise<PlacedMachines> =>
  new PlacedMachines(await installationId(store, dataDir));
