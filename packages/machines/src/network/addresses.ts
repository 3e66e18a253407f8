import { BlockList, isIPv4 } from 'node:net';
import { networkInterfaces } from 'node:os';

export const familyOf = (address: string) => (isIPv4(address) ? 'ipv4' : 'ipv6');

function subnets(...ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [address = '', prefix] of ranges.map((range) => range.split('/'))) {
    list.addSubnet(address, Number(prefix), familyOf(address));
  }
  return list;
}

const GLOBAL_IPV6 = subnets('2000::/3');
const NOT_PUBLIC = subnets(
  // This host, private networks, carrier NAT, and link-local, which holds most clouds' metadata services.
  ...['0.0.0.0/8', '127.0.0.0/8', '10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', '169.254.0.0/16'],
  // Protocol assignments, benchmarking, multicast and reserved.
  ...['192.0.0.0/24', '198.18.0.0/15', '224.0.0.0/3'],
  // Azure's host services.
  '168.63.129.16/32',
  // Teredo and 6to4, which lead to any IPv4 address.
  ...['2001::/32', '2002::/16'],
);

/** Whether an address is some other machine's on the internet. */
export function isPublic(address: string): boolean {
  const family = familyOf(address);
  if (NOT_PUBLIC.check(address, family) || (family === 'ipv6' && !GLOBAL_IPV6.check(address, family))) return false;
  // A server on this host may listen on every interface.
  return !Object.values(networkInterfaces()).some((own) => own?.some((each) => each.address === address));
}
