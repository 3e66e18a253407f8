import type { Socket } from 'node:net';
import { PassThrough, Writable } from 'node:stream';
import type { ProfileOf } from '@brood/shared';
import type Docker from 'dockerode';
import type { Dialer } from './shell-pool.ts';

type Engine = Pick<ProfileOf<'docker'>, 'socketPath'>;

/** The library is loaded here, as it is large and ssh has no use for it. */
export async function dockerEngine({ socketPath }: Engine): Promise<Docker> {
  const { default: Client } = await import('dockerode');
  // What is left unset is taken from DOCKER_HOST.
  return new Client(socketPath ? { socketPath, host: undefined, protocol: 'http' } : {});
}

export function dockerDialer(container: string, engine: Engine): Dialer {
  return async (abortSignal) => {
    const docker = await dockerEngine(engine);
    const exec = await docker
      .getContainer(container)
      .exec({ Cmd: ['sh'], AttachStdin: true, AttachStdout: true, AttachStderr: true, abortSignal });
    const socket = (await exec.start({ hijack: true, stdin: true, abortSignal })) as Socket;
    const output = new PassThrough().on('drain', () => socket.resume());
    const errors = new PassThrough();
    // The library's `demuxStream` ignores backpressure.
    const paced = new Writable({
      write(chunk, _encoding, done) {
        if (!output.write(chunk)) socket.pause();
        done();
      },
    });
    docker.modem.demuxStream(socket, paced, errors);
    for (const event of ['end', 'close']) socket.on(event, () => output.end());
    return { input: socket.unref(), output, errors, close: () => socket.destroy() };
  };
}
