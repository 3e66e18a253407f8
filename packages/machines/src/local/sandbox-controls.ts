import { statfsSync } from 'node:fs';
import { join } from 'node:path';
import type { NetworkOptions } from '../network/network-policy.ts';
import { CgroupLimiter } from './limits/cgroup.ts';
import { type Limiter, type Limits, limitMessage } from './limits/limits.ts';
import { UsageMonitor } from './limits/usage-monitor.ts';
import { type SharedNamespaces, TEMP_MOUNT } from './namespaces.ts';
import type { Launch } from './process.ts';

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

/** Applies a sandbox's limits and allow list to its commands, and tells the model when one of them got in the way. */
export class SandboxControls {
  /** For `SharedNamespaces.enter`. */
  readonly prelude: string;
  /** What commands need to know of the network. */
  env: Record<string, string> = {};
  readonly #namespaces: SharedNamespaces;
  readonly #limits: Limits;
  readonly #limiter: Limiter;
  /** The notes of each running command. */
  readonly #running = new Set<Set<string>>();
  /** Why a command's own attempt to reach a host fails. */
  #noConnection: string | undefined;
  #closeNetwork: (() => void) | undefined;

  constructor(namespaces: SharedNamespaces, limits: Limits) {
    this.#namespaces = namespaces;
    this.#limits = limits;
    this.#limiter = CgroupLimiter.create(limits) ?? new UsageMonitor(limits);
    this.prelude = `${KILL_FIRST}\n${this.#limiter.prelude}`;
  }

  async connect(network: boolean | NetworkOptions): Promise<void> {
    if (network === true) return;
    this.#noConnection = NOT_PROXIED;
    if (network === false || network.allow.length === 0) {
      this.#noConnection = NETWORK_OFF;
      // Otherwise these retry, npm for over a minute, before they say that there is no network.
      this.env = { npm_config_offline: 'true', CARGO_NET_OFFLINE: 'true', UV_OFFLINE: '1' };
      return;
    }
    const { openNetwork } = await import('./sandbox-network.ts');
    // A connection does not say whose it is, so every running command is told.
    const { env, close } = await openNetwork(this.#namespaces, network, (message) => {
      for (const notes of this.#running) if (notes.size < MAX_NETWORK_NOTES) notes.add(message);
    });
    this.env = env;
    this.#closeNetwork = close;
  }

  readonly watch: Launch['watch'] = (pid, kill) => {
    const notes = new Set<string>();
    this.#running.add(notes);
    const unwatch = this.#limiter.watch({ pid, kill, note: (message) => notes.add(message) });
    let isTempFull = false;
    return {
      end: () => {
        unwatch();
        this.#running.delete(notes);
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
  };

  async close(): Promise<void> {
    this.#closeNetwork?.();
    await this.#limiter.close();
  }
}
