import { once } from 'node:events';
import { createServer } from 'node:net';

/** Whether a server could listen there now, on loopback. */
export async function isFree(port: number): Promise<boolean> {
  const probe = createServer((socket) => socket.destroy()).listen(port, '127.0.0.1');
  try {
    await once(probe, 'listening');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return false;
    throw error;
  }
  await once(probe.close(), 'close');
  return true;
}
