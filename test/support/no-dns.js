// Preloaded into a service, so that no name in a test is sent to the machine's resolver.
import dns from 'node:dns/promises';
import { syncBuiltinESMExports } from 'node:module';

dns.lookup = async (name) => {
  throw Object.assign(new Error(name), { code: 'ENOTFOUND' });
};
syncBuiltinESMExports();
