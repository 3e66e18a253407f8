import type { Process } from './process.ts';
import type { World } from './world.ts';

const RESEND_MS = 5000;

/** Requests to admission. A sender repeats its request until it is answered, and any replica may get any copy. */
export class Requests {
  readonly #world: World;
  readonly #open = new Set<{ asker: Process; json: string; resolve(reply: object): void }>();
  #inHand: Process[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  get isIdle(): boolean {
    return this.#open.values().every(({ asker }) => asker.isDead) && this.#inHand.every(({ isDead }) => isDead);
  }

  ask(asker: Process, command: object, { signal }: { signal?: AbortSignal } = {}): Promise<object> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const close = (settle) => (value) => {
        this.#open.delete(request);
        request.timer.act = undefined;
        signal?.removeEventListener('abort', onAbort);
        settle(value);
      };
      const onAbort = close(() => reject(signal.reason));
      const request = { asker, json: JSON.stringify(command), resolve: close(resolve), timer: {} };
      signal?.addEventListener('abort', onAbort);
      this.#open.add(request);
      this.#send(request);
    });
  }

  resendAll(): void {
    for (const request of this.#open) this.#send(request);
  }

  #send(request): void {
    const { clock, faults, random } = this.#world;
    const { asker } = request;
    if (asker.isDead) return;
    request.timer.act = undefined;
    request.timer = clock.after(RESEND_MS, () => this.#send(request));
    const copies = faults.copiesOf('request', asker.name);
    if (copies > 0) asker.send(() => this.#arrive(request));
    if (copies > 1) clock.after(random.spread(0.1, 2000), () => this.#arrive(request));
  }

  #arrive({ asker, json, resolve }): void {
    const { fleet, faults, random } = this.#world;
    const server = random.pick(fleet.processes.filter(({ answer }) => answer));
    server?.receive(async () => {
      if (!server.answer) return;
      this.#inHand.push(server);
      const reply = JSON.stringify(await server.answer(JSON.parse(json)).catch(this.#world.fail));
      this.#inHand.splice(this.#inHand.indexOf(server), 1);
      if (!faults.strikes('lost reply', asker.name)) server.send(() => asker.receive(() => resolve(JSON.parse(reply))));
    });
  }
}
