import { statfsSync } from 'node:fs';
import { join } from 'node:path';
import type { WaitClock } from '@brood/shared';
import type { NetworkOptions } from '../network/network-policy.ts';
import { CgroupLimiter } from './limits/cgroup.ts';
import { type Limiter, type Limits, limitMessage } from './limits/limits.ts';
import { UsageMonitor } from './limits/usage-monitor.ts';
import { type SharedNamespaces, TEMP_MOUNT } from './namespaces.ts';
import type { Watcher } from './process.ts';

/** An install may be refused hundreds of times. A few show what is missing. */
const MAX_NETWORK_NOTES = 8;
/** Should the host itself run out of memory, the kernel kills a command before Brood or Redis. */
const KILL_FIRST = '{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null';

/** How curl and git, glibc, Node, npm, Go and Java say that there is no network. */
const FAILED_TO_CONNECT =
  /could(n't| not) resolve host|temporary failure in name resolution|network is unreachable|EAI_AGAIN|ENETUNREACH|ENOTCACHED|using offline mode|dial tcp: lookup|UnknownHostException/i;
const NETWORK_OFF = 'The network is off. An operator can list the hosts that are needed in sandbox.network.allow.';
const NOT_PROXIED =
  'The hosts in sandbox.network.allow can be reached only through the HTTP proxy in $https_proxy. Set the program to use it.';

/** Left alone, these give up on a connection before a person has looked at it: pip does after 15 seconds. */
const PATIENT_ENV = {
  PIP_TIMEOUT: '3600',
  UV_HTTP_TIMEOUT: '3600',
  UV_HTTP_CONNECT_TIMEOUT: '3600',
  CARGO_HTTP_TIMEOUT: '3600',
  npm_config_fetch_timeout: '3600000',
};

export interface HostAsker {
  /** Resolves to the reason if the host may not be reached. `signal` aborts once the asker has gone. */
  ask(host: string, asker: { command: string } | { url: string }, signal: AbortSignal): Promise<string | undefined>;
  /** Times the waits for a person. */
  clock: WaitClock;
}

interface RunningCommand {
  command: string;
  notes: Set<string>;
  /** The hosts that a person has yet to decide on, of those that it may have asked for. */
  awaited: Set<string>;
  ended: AbortController;
}

/** Applies a sandbox's limits and allow list to its commands, and tells the model when one of them got in the way. */
export class SandboxControls {
  /** For `SharedNamespaces.enter`. */
  readonly prelude: string;
  /** What commands need to know of the network. */
  env: Record<string, string> = {};
  readonly #namespaces: SharedNamespaces;
  readonly #limits: Limits;
  readonly #limiter: Limiter;
  readonly #running = new Set<RunningCommand>();
  /** Why a command's own attempt to reach a host fails. */
  #noConnection: string | undefined;
  #closeNetwork: (() => void) | undefined;

  constructor(namespaces: SharedNamespaces, limits: Limits) {
    this.#namespaces = namespaces;
    this.#limits = limits;
    this.#limiter = CgroupLimiter.create(limits) ?? new UsageMonitor(limits);
    this.prelude = `${KILL_FIRST}\n${this.#limiter.prelude}`;
  }

  async connect(network: boolean | NetworkOptions, asker?: HostAsker): Promise<void> {
    if (network === true) return;
    this.#noConnection = NOT_PROXIED;
    const options = network || { allow: [] };
    if (options.allow.length === 0 && !asker) {
      this.#noConnection = NETWORK_OFF;
      // Otherwise these retry, npm for over a minute, before they say that there is no network.
      this.env = { npm_config_offline: 'true', CARGO_NET_OFFLINE: 'true', UV_OFFLINE: '1' };
      return;
    }
    const { openNetwork } = await import('./sandbox-network.ts');
    const ask = asker && ((host: string) => this.#askFor(host, asker));
    // A connection does not say whose it is, so every running command is told.
    const { env, close } = await openNetwork(this.#namespaces, { ...options, ask }, (message) => {
      for (const { notes } of this.#running) if (notes.size < MAX_NETWORK_NOTES) notes.add(message);
    });
    this.env = { ...env, ...(asker && PATIENT_ENV) };
    this.#closeNetwork = close;
  }

  /** Asks in the name of every running command, so the request lasts as long as any of them. */
  async #askFor(host: string, asker: HostAsker): Promise<string | undefined> {
    const running = [...this.#running];
    if (running.length === 0) return 'The command has ended.';
    const command = running.map((one) => one.command).join('\n');
    const askAs = ({ awaited, ended }: RunningCommand) => {
      awaited.add(host);
      return asker.ask(host, { command }, ended.signal).finally(() => awaited.delete(host));
    };
    const [whyNot] = await Promise.all(running.map(askAs));
    return whyNot;
  }

  watch(command: string, pid: number, kill: () => void): Watcher {
    const running: RunningCommand = { command, notes: new Set(), awaited: new Set(), ended: new AbortController() };
    const { notes, awaited, ended } = running;
    this.#running.add(running);
    const unwatch = this.#limiter.watch({ pid, kill, note: (message) => notes.add(message) });
    let isTempFull = false;
    return {
      end: () => {
        unwatch();
        this.#running.delete(running);
        if (awaited.size > 0) {
          notes.add(`The command ended before a person had decided on ${[...awaited].join(', ')}.`);
          ended.abort();
        }
        const { bavail, blocks } = statfsSync(join(this.#namespaces.root, TEMP_MOUNT));
        isTempFull = bavail < blocks / 100;
      },
      takeNotes: (output, hasFailed) => {
        // A program that runs out of space may remove its files before it ends.
        const saysSo = () => /no space left on device/i.test(output);
        if (isTempFull ? hasFailed || saysSo() : hasFailed && saysSo()) notes.add(limitMessage(this.#limits, 'tempMb'));
        if (hasFailed && this.#noConnection && FAILED_TO_CONNECT.test(output)) notes.add(this.#noConnection);
        const taken = [...notes];
        notes.clear();
        return taken;
      },
    };
  }

  async close(): Promise<void> {
    this.#closeNetwork?.();
    await this.#limiter.close();
  }
}
