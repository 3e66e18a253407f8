// Puts a tree's requests to the person who is waiting for it, or where there is no terminal, says how to answer them.
import { createInterface } from 'node:readline/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ApprovalView, type Brood, type Decision, RefusedError } from '@brood/client';
import { bodyOf, choicesOf, headingOf, termsOf } from '@brood/shared/approval-wording';
import type { ClientFlags } from '../connect.ts';
import { outcomeOf, writtenDecision } from './approval-text.ts';
import { paint } from './format.ts';
import { isLive, type Progress } from './progress.ts';
import { oneLine } from './text.ts';

/** Until a request is on the screen and the keyboard has been still this long, keys were not typed for it. */
const TYPE_AHEAD_MS = 300;

export const canAsk = (): boolean => process.stdin.isTTY && !process.stdin.readableEnded && isLive();

function requestText(approval: ApprovalView): string {
  const heading = paint(['bold', 'yellow'], headingOf(approval), process.stderr);
  return `${heading}\n${bodyOf(approval).replace(/^/gm, '  ')}`;
}

function howToAnswer(approval: ApprovalView, { url, data }: ClientFlags): string {
  const quoted = (text: string) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const where = url ? ` --url ${quoted(url)}` : data ? ` --data ${quoted(data)}` : '';
  const command = (name: string, rest = '') => `brood ${name} ${approval.id}${rest}${where}`;
  if (approval.kind !== 'question') return `To allow it: ${command('approve')}\nTo deny it: ${command('deny')}`;
  const choices = approval.choices?.map((choice) => `  - ${oneLine(choice)}\n`).join('') ?? '';
  return `${choices}To answer: ${command('answer', ' TEXT')}`;
}

/** In raw mode the terminal leaves Ctrl-C to the program. */
const interrupt = () => process.kill(process.pid, 'SIGINT');

async function discardTypeAhead(signal: AbortSignal): Promise<void> {
  let isTyping = false;
  const discard = (keys: Buffer) => {
    isTyping = true;
    if (keys.includes('\x03')) interrupt();
  };
  process.stdin.setRawMode(true).on('data', discard).resume();
  try {
    do {
      isTyping = false;
      await sleep(TYPE_AHEAD_MS, undefined, { signal });
    } while (isTyping);
  } finally {
    process.stdin.off('data', discard).pause().setRawMode(false);
  }
}

/** Rejects if `signal` aborts, or the input ends. */
async function readDecision(approval: ApprovalView, signal: AbortSignal): Promise<Decision> {
  const isQuestion = approval.kind === 'question';
  const choices = choicesOf(approval).slice(0, isQuestion ? (approval.choices?.length ?? 0) : undefined);
  const terms = termsOf(approval);
  if (terms) console.error(paint('dim', terms, process.stderr));
  for (const [index, { label }] of choices.entries()) console.error(`${index + 1}. ${label}`);
  await discardTypeAhead(signal);
  const lines = createInterface({ input: process.stdin, output: process.stderr }).on('SIGINT', interrupt);
  const closed = new AbortController();
  lines.on('close', () => closed.abort());
  const read = async (prompt: string) =>
    (await lines.question(prompt, { signal: AbortSignal.any([signal, closed.signal]) })).trim();
  try {
    for (;;) {
      const text = await read(isQuestion ? 'Your answer: ' : `Choose 1 to ${choices.length}: `);
      if (isQuestion && text) return writtenDecision(approval, text);
      const choice = /^\d$/.test(text) ? choices[Number(text) - 1] : undefined;
      if (choice) return choice.decision ?? writtenDecision(approval, await read('Why (optional): '));
    }
  } finally {
    lines.close();
  }
}

export class Asker {
  readonly #brood: Brood;
  readonly #flags: ClientFlags;
  readonly #progress: Progress;
  /** Each is aborted when its request is settled. */
  readonly #pending = new Map<string, AbortController>();
  readonly #decidedHere = new Set<string>();
  /** One at a time, and nothing is printed into the middle of a prompt. */
  #lastPrompt: Promise<void> = Promise.resolve();

  constructor(brood: Brood, flags: ClientFlags, progress: Progress) {
    this.#brood = brood;
    this.#flags = flags;
    this.#progress = progress;
  }

  update(approval: ApprovalView): void {
    const known = this.#pending.get(approval.id);
    if (approval.status === 'pending' && !known) {
      const settled = new AbortController();
      this.#pending.set(approval.id, settled);
      this.#inOrder(() => this.#ask(approval, settled.signal));
    } else if (approval.status !== 'pending' && known) {
      known.abort();
      this.#pending.delete(approval.id);
      if (!this.#decidedHere.has(approval.id))
        this.#inOrder(async () => console.error(outcomeOf(approval, { elsewhere: true })));
    }
  }

  async finish(): Promise<void> {
    for (const settled of this.#pending.values()) settled.abort();
    await this.#lastPrompt;
  }

  #inOrder(work: () => Promise<void>): void {
    this.#lastPrompt = this.#lastPrompt.then(() => this.#progress.paused(work));
  }

  async #ask(approval: ApprovalView, settled: AbortSignal): Promise<void> {
    if (settled.aborted) return;
    console.error(requestText(approval));
    try {
      if (canAsk()) {
        const decision = await readDecision(approval, settled);
        this.#decidedHere.add(approval.id);
        await this.#brood.approvals.decide(approval.id, decision);
        return;
      }
    } catch (error) {
      this.#decidedHere.delete(approval.id);
      if ((error as Error).name !== 'AbortError') console.error(oneLine((error as Error).message));
      if (error instanceof RefusedError && error.code === 'already_decided') return;
    }
    if (!settled.aborted) console.error(howToAnswer(approval, this.#flags));
  }
}
