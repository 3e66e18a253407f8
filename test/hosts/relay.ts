import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Passes each connection on. Both ends are options of `node:net`: a `path`, or a `host` and a `port`. */
export async function relay(from, to) {
  const server = createServer({ noDelay: true }, (client) => {
    const target = connect(to).setNoDelay();
    for (const socket of [client, target]) {
      socket.on('error', () => {}).on('close', () => (socket === client ? target : client).destroy());
    }
    client.pipe(target).pipe(client);
  });
  await once(server.listen(from), 'listening');
  return server;
}

export const loopback = (port) => ({ host: '127.0.0.1', port: Number(port) });
