import { readFile } from 'node:fs/promises';
import { connect } from 'node:net';
import type { ProfileOf, SshEndpoint } from '@brood/shared';
import ssh2, { type Client, type ClientChannel, type ServerHostKeyAlgorithm } from 'ssh2';
import type { Dialer } from './shell-pool.ts';

/** OpenSSH allows a connection 10 sessions unless told otherwise, and frees one a moment after it is closed. */
const SHELLS_PER_CONNECTION = 8;
/** Sooner than routers forget an idle connection. */
const KEEPALIVE_MS = 15_000;

type Identity = Pick<ProfileOf<'ssh'>, 'identityFile' | 'passphrase'>;

interface Connection {
  client: Client;
  shells: number;
  full: boolean;
}

/** Shells over as few connections as the host allows. No ssh configuration, agent or `known_hosts` is consulted. */
export function sshDialer(endpoint: SshEndpoint, identity: Identity): Dialer {
  const connections = new Set<Connection>();
  /** One login at a time: sshd drops some when more than ten are under way. */
  let loggingIn: Promise<void> | undefined;

  async function addConnection(ended: AbortSignal): Promise<void> {
    try {
      const connection = { client: await logIn(endpoint, identity, ended), shells: 0, full: false };
      connections.add(connection);
      for (const event of ['end', 'close'] as const) {
        connection.client.on(event as 'close', () => connections.delete(connection));
      }
    } finally {
      loggingIn = undefined;
    }
  }

  function release(connection: Connection): void {
    if (--connection.shells > 0) return;
    connections.delete(connection);
    connection.client.destroy();
  }

  return async (ended) => {
    for (;;) {
      ended.throwIfAborted();
      const connection = connections.values().find(({ shells, full }) => !full && shells < SHELLS_PER_CONNECTION);
      if (!connection) {
        loggingIn ??= addConnection(ended);
        await loggingIn;
        continue;
      }
      const isFirst = connection.shells++ === 0;
      try {
        const channel = await startShell(connection.client);
        const close = () => {
          channel.close();
          release(connection);
        };
        return { input: channel, output: channel, errors: channel.stderr, close };
      } catch (error) {
        connection.full = true;
        release(connection);
        if (isFirst) throw error;
      }
    }
  };
}

/** This is all that the user's login shell ever parses, so it can be any shell. */
function startShell(client: Client): Promise<ClientChannel> {
  return new Promise((resolve, reject) => {
    client.exec('exec sh', (error, channel) => (error ? reject(error) : resolve(channel)));
  });
}

async function logIn(endpoint: SshEndpoint, identity: Identity, ended: AbortSignal): Promise<Client> {
  const { host, port, user, hostKey } = endpoint;
  const [keyType, key] = hostKey.split(' ');
  const privateKey = await readFile(identity.identityFile);
  const client = new ssh2.Client();
  const sock = connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEPALIVE_MS }).unref();
  const drop = () => sock.destroy();
  ended.addEventListener('abort', drop);
  sock.on('close', () => ended.removeEventListener('abort', drop));
  let wrongKey = false;
  try {
    await new Promise<void>((resolve, reject) => {
      ended.throwIfAborted();
      client.on('ready', resolve).on('error', reject);
      client.on('close', () => reject(new Error('the connection was closed')));
      client.connect({
        sock,
        username: user,
        privateKey,
        passphrase: identity.passphrase,
        // The pool's health check is the time limit.
        readyTimeout: 0,
        algorithms: {
          serverHostKey: keyType === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : [keyType as ServerHostKeyAlgorithm],
        },
        hostVerifier(offered: Buffer) {
          wrongKey = offered.toString('base64') !== key;
          return !wrongKey;
        },
      });
    });
    return client;
  } catch (cause) {
    drop();
    const reason = wrongKey ? 'its host key is not the configured one' : (cause as Error).message;
    throw new Error(`ssh to ${user}@${host}:${port} failed: ${reason}`, { cause });
  }
}
