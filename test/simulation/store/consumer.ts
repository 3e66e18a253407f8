import { Claim, ClaimLost } from '@brood/store';
import type { Process } from '../process.ts';

/** How often a process turns out to lack what a member needs. */
const PASS_ON_CHANCE = 0.03;

/** One process's work on one agenda. It takes ready members in any order. */
export class Consumer {
  readonly agenda: string;
  /** By `token member`. */
  readonly claims = new Map<string, Claim>();
  readonly #process: Process;
  readonly #options;
  readonly #working = new Set<Promise<void>>();
  /** A notice can overtake the reply that grants the claim. */
  readonly #revoked = new Set<string>();
  #taking: Promise<void> | undefined;
  #takes = 0;
  #stopping = false;

  constructor(process: Process, agenda: string, options) {
    this.#process = process;
    this.agenda = agenda;
    this.#options = options;
  }

  look(): void {
    const { ready } = this.#process.world.db.agendas.byName.get(this.agenda);
    if (this.#taking || this.#stopping || ready.size === 0 || this.claims.size >= this.#options.slots) return;
    this.#taking = this.#process
      .roundTrip(() => this.#take(ready))
      .then((claims) => {
        for (const claim of claims) this.#working.add(this.#work(claim));
        this.#taking = undefined;
        this.look();
      });
  }

  revoke(token: string, member: string): void {
    this.#revoked.add(`${token} ${member}`);
    this.claims.get(`${token} ${member}`)?.abort(new ClaimLost());
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    await this.#taking;
    await Promise.all(this.#working);
  }

  #take(ready: Set<string>): Claim[] {
    const { world, name, isEvicted } = this.#process;
    const most = isEvicted ? 0 : Math.min(world.random.int(1, 4), this.#options.slots - this.claims.size, ready.size);
    const token = `${name}:${++this.#takes}`;
    const claims = Array.from({ length: most }, () => {
      const member = world.random.pick([...ready]);
      return new Claim(this.agenda, member, token, world.db.agendas.take(this.agenda, member, token));
    });
    if (ready.size > 0) world.fleet.onReady(this.agenda);
    return claims;
  }

  #passOn(claim: Claim): void {
    const { db, clock, random } = this.#process.world;
    this.#process.send(() => {
      db.agendas.pass(claim, claim.token);
      clock.after(random.spread(1, 1000), () => db.agendas.offerPassed(this.agenda, claim.token));
    });
  }

  async #work(claim: Claim): Promise<void> {
    const { world } = this.#process;
    if (world.random.chance(PASS_ON_CHANCE)) return this.#passOn(claim);
    const key = `${claim.token} ${claim.member}`;
    let unfinished = false;
    this.claims.set(key, claim);
    if (this.#revoked.has(key)) claim.abort(new ClaimLost());
    try {
      await this.#options.work(claim);
    } catch (error) {
      unfinished = true;
      // What a stale holder reads may be gone, and it can commit nothing.
      if (!(error instanceof ClaimLost) && world.db.agendas.holds(claim)) world.fail(error);
    }
    this.claims.delete(key);
    if (!claim.released)
      this.#process.send(() => world.db.agendas.release(claim, unfinished ? Math.floor(world.clock.now) : undefined));
    this.look();
  }
}
