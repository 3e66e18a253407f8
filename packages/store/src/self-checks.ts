// Asks each process to check what only it can see, such as its own keys and its own sandbox.
import type { Finding } from '@brood/shared';
import type { StoreContext } from './context.ts';

export class SelfChecks {
  /** What this process answers. It must not reject. */
  run: () => Promise<Finding[]> = async () => [];
  readonly #context: StoreContext;
  #running: Promise<Finding[]> | undefined;
  #questions = 0;

  constructor(context: StoreContext) {
    this.#context = context;
    const { signals, processId } = context;
    signals.on('askFindings', async ({ id, from }) => {
      // Those who ask meanwhile share the calls to the providers.
      this.#running ??= this.run().finally(() => {
        this.#running = undefined;
      });
      signals.tell(from, { type: 'findings', id, from: processId, findings: await this.#running });
    });
  }

  /** By process, the findings of those that answer in time. One that leaves the fleet is not waited for. */
  async ask(processIds: string[], timeoutMs: number): Promise<Map<string, Finding[]>> {
    const { signals, fleet, processId: from } = this.#context;
    const question = ++this.#questions;
    const answers = new Map<string, Finding[]>();
    const { promise, resolve } = Promise.withResolvers<void>();
    const review = () => processIds.every((id) => answers.has(id) || !(id in fleet.members)) && resolve();
    const onAnswer = (answer: { id: number; from: string; findings: Finding[] }) => {
      if (answer.id === question) answers.set(answer.from, answer.findings);
      review();
    };
    const timer = setTimeout(resolve, timeoutMs);
    signals.on('findings', onAnswer);
    fleet.on('tick', review);
    for (const id of processIds) signals.tell(id, { type: 'askFindings', id: question, from });
    await promise;
    clearTimeout(timer);
    signals.off('findings', onAnswer);
    fleet.off('tick', review);
    return answers;
  }
}
