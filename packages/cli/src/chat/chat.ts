// A person's conversation with an agent: what they type goes to Brood, and what happens there goes to the screen.
import type { SendReceipt, StartOptions } from '@brood/client';
import type { ClientFlags } from '../connect.ts';
import { sessionPath } from '../lookup.ts';
import type { RunTree } from '../terminal/run-tree.ts';
import { oneLine } from '../terminal/text.ts';
import { throwWithFolderAdvice } from '../working-folder.ts';
import { ApprovalQueue } from './approval-queue.ts';
import { branchesOf, describeBranch } from './branches.ts';
import type { Connection } from './connection.ts';
import type { ChatContext } from './context.ts';
import { Conversation } from './conversation.ts';
import { rememberConversation } from './last-conversation.ts';
import { Screen } from './screen.ts';
import { refuseWhileActive } from './slash-command.ts';
import { SLASH_COMMANDS, stopAll } from './slash-commands.ts';
import { dim } from './theme.ts';
import { Transcript } from './transcript.ts';

const BRANCHES_SHOWN = 10;
/** How long leaving waits for a message that is on its way. */
const LAST_SEND_MS = 2000;

export class Chat implements ChatContext {
  readonly flags: ClientFlags;
  readonly connection: Connection;
  readonly transcript = new Transcript();
  conversation: Conversation | undefined;
  readonly #options: StartOptions;
  readonly #approvals = new ApprovalQueue(this);
  readonly #screen = new Screen(this, this.#approvals, (text, begunAt) => this.#submit(text, begunAt));
  readonly #left = Promise.withResolvers<void>();
  #following: AbortController | undefined;
  /** Messages and commands take effect in the order in which they were typed. */
  #typed: Promise<unknown> = Promise.resolve();

  /** `options` are for each conversation that it begins. */
  constructor(flags: ClientFlags, connection: Connection, options: StartOptions) {
    this.flags = flags;
    this.connection = connection;
    this.#options = options;
    connection.onChange = () => this.#screen.draw();
  }

  /** Resolves once the person has left, to the messages that Brood had not accepted by then. */
  async run({ sessionKey, message }: { sessionKey?: string; message?: string }): Promise<string[]> {
    this.#screen.open();
    try {
      if (sessionKey) this.#join(sessionKey, { recall: true });
      if (message) this.#send(message);
      await this.#left.promise;
      await Promise.race([this.#typed, new Promise((resolve) => setTimeout(resolve, LAST_SEND_MS).unref())]);
      return this.#screen.sending;
    } finally {
      this.#following?.abort();
      await this.#screen.close();
    }
  }

  leave(): void {
    this.#left.resolve();
  }

  attempt(work: () => Promise<void> | void): Promise<void> {
    return Promise.resolve()
      .then(work)
      .catch((error: Error) => this.transcript.problem(error.message))
      .finally(() => this.#screen.draw());
  }

  restoreInput(text: string): void {
    if (text) this.#screen.input = [text, this.#screen.input].filter(Boolean).join('\n');
  }

  offerInput(text: string): void {
    if (!this.#screen.input) this.#screen.input = text;
  }

  stop(): void {
    this.#inOrder(() => stopAll(this));
  }

  newConversation(): void {
    refuseWhileActive(this);
    this.#forget();
    this.transcript.note(dim('The next message begins a new conversation.'));
  }

  #forget(): void {
    this.#following?.abort();
    this.#approvals.clear();
    this.conversation = undefined;
  }

  #submit(text: string, begunAt: number | undefined): void {
    this.#screen.remember(text);
    // A message may begin with a path.
    const [, name, argument = ''] = /^\/([a-z]+)(?:\s+(.*))?$/s.exec(text) ?? [];
    if (name === undefined) {
      if (!this.#approvals.answerWith(text, begunAt)) this.#send(text);
      return;
    }
    const command = SLASH_COMMANDS.find((one) => one.name === name);
    if (!command) {
      this.transcript.problem(`There is no command /${name}. /help lists them.`);
      this.restoreInput(text);
    } else if (name === 'quit') this.leave();
    else
      this.#inOrder(() => {
        this.transcript.typed(text);
        this.#screen.draw();
        return command.run(this, argument);
      });
  }

  #inOrder(work: () => Promise<void> | void): void {
    this.#typed = this.#typed.then(() => this.attempt(work));
  }

  #send(message: string): void {
    this.#screen.sending.push(message);
    this.#inOrder(async () => {
      try {
        await (this.conversation ? this.#steer(this.conversation, message) : this.#begin(message));
      } catch (error) {
        this.restoreInput(message);
        throw error;
      } finally {
        this.#screen.sending.shift();
      }
    });
  }

  async #begin(message: string): Promise<void> {
    const { sessionKey } = await this.connection
      .call((brood, idempotencyKey) => brood.start(message, { ...this.#options, idempotencyKey }))
      .catch(throwWithFolderAdvice);
    await this.#join(sessionKey, { recall: false });
  }

  #steer(conversation: Conversation, message: string): Promise<void> {
    return this.connection.call(async (brood, idempotencyKey) => {
      const path = `${sessionPath(conversation.key)}/messages` as const;
      await brood.request<SendReceipt>('POST', path, { body: { message }, idempotencyKey });
      await conversation.readUnread(brood);
    });
  }

  /** `recall`: it was begun before this chat, so its messages go into the editor's history. */
  #join(sessionKey: string, { recall }: { recall: boolean }): Promise<void> {
    let isCatchingUp = recall;
    const conversation = new Conversation(sessionKey, this.connection, {
      message: (message) => {
        this.transcript.message(message);
        if (isCatchingUp && message.role === 'user' && message.kind === 'message') this.#screen.remember(message.text);
      },
      gap: () => this.transcript.note(dim(`For earlier messages: brood logs ${oneLine(sessionKey)}`)),
      treeEnded: (tree) => this.#ended(tree),
      asked: (approval) => {
        if (conversation.approvals.size === 1) this.#screen.ring();
        this.#approvals.add(approval);
      },
      settled: (approval) => this.#approvals.settle(approval),
      caughtUp: () => {
        const { active, trees } = conversation.forest;
        if (isCatchingUp && active.length === 0) this.attempt(() => this.#offerBranches(trees));
        isCatchingUp = false;
      },
      changed: () => this.#screen.draw(),
    });
    const following = new AbortController();
    [this.conversation, this.#following] = [conversation, following];
    this.attempt(() =>
      conversation.follow(following.signal).catch((error) => {
        this.#forget();
        throw new Error(`${error.message} The next message begins a new conversation.`);
      }),
    );
    return this.attempt(() => rememberConversation(this.flags, sessionKey));
  }

  #ended(tree: RunTree): void {
    this.transcript.tree(tree);
    const run = tree.root?.run;
    // Any other that did not finish has left a mark in the transcript.
    if (run?.error && run.startedAt === undefined) this.transcript.problem(run.error);
    if (tree.nodes.some(({ run }) => run.worktree)) this.attempt(() => this.#offerBranches([tree]));
  }

  async #offerBranches(trees: readonly RunTree[]): Promise<void> {
    const left = (await branchesOf(this, trees)).filter(({ isMerged }) => !isMerged);
    if (left.length === 0) return;
    const more = left.length > BRANCHES_SHOWN ? [`… ${left.length - BRANCHES_SHOWN} more`] : [];
    const advice = dim('/diff shows the changes, and /merge merges them.');
    this.transcript.note([...left.slice(0, BRANCHES_SHOWN).map(describeBranch), ...more, advice].join('\n'));
  }
}
