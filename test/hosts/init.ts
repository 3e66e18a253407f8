// The first process of a host. It has only a loopback interface, so it connects that to the sockets on its disk.
import { spawn } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { loopback, relay } from './relay.ts';

const { links, ports, gatewayPort, commands } = JSON.parse(process.argv[2]);

// The host ends with the test, however that ends.
process.stdin.on('close', () => process.exit(1)).resume();

await rm(`${links}/gateway`, { force: true });
await relay({ path: `${links}/gateway` }, loopback(gatewayPort));
for (const port of ports) await relay(loopback(port), { path: `${links}/${port}` });
for (const args of commands)
  spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'inherit'] }).on('exit', () => process.exit(1));
