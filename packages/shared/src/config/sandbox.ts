// The sandbox's network and limits.
import { z } from 'zod';

const MAX_PORT = 65_535;
const WEB_PORTS = [80, 443];
const RULE = /^(?<host>\[[\da-f:.]+\]|[^\s:/\\@?#%[\]]+)(?:\/(?<prefix>\d{1,3}))?(?::(?<port>\d{1,5}|\*))?$/i;
const NAME = /^[\w-]+(\.[\w-]+)*$/;

/** An entry of `sandbox.network.allow`. */
export type HostRule = { ports: number[] | 'any' } & (
  | { kind: 'any' }
  | { kind: 'name' | 'subdomains'; name: string }
  | { kind: 'addresses'; address: string; prefix: number; family: 'ipv4' | 'ipv6' }
);

/** A URL's host as rules hold it: without brackets or a final dot. The URL has made it lower-case ASCII. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$|\.$/g, '');

export function parseHostRule(text: string): HostRule | undefined {
  const { host: written, prefix, port } = RULE.exec(text)?.groups ?? {};
  if (!written || Number(port) === 0 || Number(port) > MAX_PORT) return undefined;
  const ports = port === '*' ? 'any' : port ? [Number(port)] : WEB_PORTS;
  if (written === '*') return prefix ? undefined : { kind: 'any', ports };

  const isWildcard = written.startsWith('*.');
  const url = `http://${isWildcard ? written.slice(2) : written}`;
  if (!URL.canParse(url)) return undefined;
  const host = hostOf(new URL(url));
  const family = host.includes(':') ? 'ipv6' : /^[\d.]+$/.test(host) ? 'ipv4' : undefined;
  if (!family)
    return prefix || !NAME.test(host) ? undefined : { kind: isWildcard ? 'subdomains' : 'name', name: host, ports };

  const bits = family === 'ipv4' ? 32 : 128;
  // A URL reads 10.1 as 10.0.0.1 and 010.0.0.1 as 8.0.0.1, which nobody means.
  if (isWildcard || Number(prefix) > bits || (family === 'ipv4' && host !== written)) return undefined;
  return { kind: 'addresses', address: host, prefix: Number(prefix ?? bits), family, ports };
}

const hostRuleSchema = z
  .string()
  .refine(
    parseHostRule,
    'must be a host with no scheme or path, such as example.com, *.example.com, example.com:8443, 10.0.0.0/8 or [::1]:3000',
  );

export const networkSchema = z.union([z.boolean(), z.strictObject({ allow: z.array(hostRuleSchema) })], {
  error: 'must be true, false or { allow: [hosts] }',
});
export type Network = z.infer<typeof networkSchema>;

export const hasNetwork = (network: Network): boolean =>
  typeof network === 'boolean' ? network : network.allow.length > 0;

/** 16 TiB: more than a host has, and still exact in bytes. */
const MAX_MB = 2 ** 24;

/** The least of each is what a shell needs to start. */
export const sandboxLimitsSchema = z
  .strictObject({
    memoryMb: z.int().min(16).max(MAX_MB),
    processes: z.int().min(8).max(1_000_000),
    tempMb: z.int().min(1).max(MAX_MB),
  })
  .partial();
export type SandboxLimits = z.infer<typeof sandboxLimitsSchema>;
