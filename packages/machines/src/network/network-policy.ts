import { lookup } from 'node:dns/promises';
import { BlockList, isIP, isIPv6 } from 'node:net';
import { proxyFor } from '@brood/service/outbound';
import { type HostRule, hostOf, parseHostRule } from '@brood/shared';
import { familyOf, isPublic } from './addresses.ts';

const LOCALHOST = ['127.0.0.1', '::1'];
/** The longest that DNS has. */
const MAX_NAME_CHARS = 253;

export interface NetworkOptions {
  /** The entries of `sandbox.network.allow`. */
  allow: string[];
  /**
   * Asks a person for a host that is not listed, and resolves to the reason if it may not be reached. `entry` is how the
   * list would name it.
   */
  ask?(entry: string, url: URL): Promise<string | undefined>;
  /** Default: the system's resolver. */
  resolve?(name: string): Promise<string[]>;
  /** Where the operator's proxy is read from. Default: this process's environment. */
  env?: NodeJS.ProcessEnv;
}

/** How to reach a host that is allowed: at the addresses that were checked, or through the operator's proxy. */
export type Route = { host: string; port: number } & ({ addresses: string[] } | { proxy: URL });

/** Its message says what to add to the configuration. */
export class HostRefused extends Error {}

export const authorityOf = (host: string, port: number): string => `${bracketed(host)}:${port}`;
const bracketed = (host: string) => (isIPv6(host) ? `[${host}]` : host);
const entryFor = (host: string, port: number) =>
  port === 80 || port === 443 ? bracketed(host) : authorityOf(host, port);

const systemResolver = async (name: string) => (await lookup(name, { all: true })).map(({ address }) => address);

function coversName(rule: HostRule, name: string): boolean {
  if (rule.kind === 'subdomains') return name.endsWith(`.${rule.name}`);
  return rule.kind === 'any' || (rule.kind === 'name' && rule.name === name);
}

function namesAddress(rule: HostRule, address: string): boolean {
  if (rule.kind === 'name') return rule.name === 'localhost' && LOCALHOST.includes(address);
  if (rule.kind !== 'addresses') return false;
  const subnet = new BlockList();
  subnet.addSubnet(rule.address, rule.prefix, rule.family);
  return subnet.check(address, familyOf(address));
}

/** A URL takes names that are no host's, such as `*.example.com`, and a person could misread those. */
const isPlainName = (host: string): boolean => host.length <= MAX_NAME_CHARS && parseHostRule(host)?.kind === 'name';

/** Which hosts commands and `web_fetch` may reach. */
export class NetworkPolicy {
  readonly #rules: HostRule[];
  readonly #ask: NetworkOptions['ask'];
  readonly #resolve: (name: string) => Promise<string[]>;
  readonly #env: NodeJS.ProcessEnv;

  constructor({ allow, ask, resolve = systemResolver, env = process.env }: NetworkOptions) {
    this.#rules = allow.flatMap((entry) => parseHostRule(entry) ?? []);
    this.#ask = ask;
    this.#resolve = resolve;
    this.#env = env;
  }

  /** Throws HostRefused unless the URL's host and port are allowed. */
  async route(url: URL): Promise<Route> {
    const host = hostOf(url);
    const port = Number(url.port || (url.protocol === 'https:' ? 443 : 80));
    const rules = this.#rules.filter(({ ports }) => ports === 'any' || ports.includes(port));
    const isNamed = (address: string) => rules.some((rule) => namesAddress(rule, address));
    const refusal = (why: string, toAdd: string) =>
      new HostRefused(
        `${authorityOf(host, port)} is not allowed${why}. An operator can add "${entryFor(toAdd, port)}" to sandbox.network.allow.`,
      );

    const literal = host === 'localhost' ? LOCALHOST : isIP(host) ? [host] : undefined;
    const isListed = literal
      ? literal.some(isNamed) || (literal.every(isPublic) && rules.some(({ kind }) => kind === 'any'))
      : rules.some((rule) => coversName(rule, host));
    // Before any look-up, which would itself carry data out.
    if (!isListed) {
      // A person's word stands for an entry of one public host. Only the operator can name a private address.
      if (!this.#ask || !(literal ? literal.every(isPublic) : isPlainName(host))) throw refusal('', host);
      const whyNot = await this.#ask(entryFor(host, port), url);
      if (whyNot !== undefined) throw new HostRefused(`${authorityOf(host, port)} is not allowed. ${whyNot}`);
    }

    const proxy = proxyFor(url.protocol, host, port, this.#env);
    const resolved =
      literal ??
      (await this.#resolve(host).catch((cause: NodeJS.ErrnoException) => {
        // Behind a proxy, often only the proxy can look up outside names.
        if (proxy) return [];
        throw new Error(`${host} could not be resolved (${cause.code})`, { cause });
      }));
    const addresses = resolved.filter((address) => isNamed(address) || isPublic(address));
    const refused = resolved.find((address) => !addresses.includes(address));
    // A proxy is given the name, and may choose any of its addresses.
    if (refused && (proxy || addresses.length === 0))
      throw refusal(`, as it leads to the private address ${refused}`, refused);
    return proxy ? { host, port, proxy } : { host, port, addresses };
  }

  /** The ports of this host's localhost that are named one by one. */
  localPorts(): number[] {
    const local = this.#rules.filter((rule) => LOCALHOST.some((address) => namesAddress(rule, address)));
    return [...new Set(local.flatMap(({ ports }) => (ports !== 'any' && ports.length === 1 ? ports : [])))];
  }
}
