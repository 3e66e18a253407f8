// A session and everything below it, kept up to date by its events.
import type { ApprovalView, Brood, SnapshotEvent, TreeEvent } from '@brood/client';
import type { EntryView, PendingMessage } from '@brood/shared';
import { history } from '../history.ts';
import { ReplyDraft } from '../terminal/reply-draft.ts';
import type { RunTree } from '../terminal/run-tree.ts';
import type { Connection } from './connection.ts';
import { Forest } from './forest.ts';

/** How many messages are read back on joining. */
const EARLIER_MESSAGES = 200;
/** For how many runs the call under way is read back: as many as a tall terminal shows. */
const CALLS_READ_BACK = 50;

export interface ConversationListener {
  /** Each message of the session once, in order. */
  message(message: EntryView): void;
  /** There are messages before the next one that were not read back. */
  gap(): void;
  treeEnded(tree: RunTree): void;
  asked(approval: ApprovalView): void;
  /** Its status is still `pending` if the outcome was missed. */
  settled(approval: ApprovalView): void;
  /** The present state has been read, as after each reconnection. */
  caughtUp(): void;
  changed(): void;
}

/** Events have no position in the transcript, so a message is known by what it holds. */
function keyOf(message: EntryView): string {
  const content = message.role === 'tool' ? message.results.map(({ call }) => call) : message.text.slice(0, 200);
  return JSON.stringify([message.runId, message.at, message.role, content]);
}

export class Conversation {
  readonly key: string;
  readonly draft: ReplyDraft;
  forest = new Forest();
  /** Those that are pending, oldest first. */
  readonly approvals = new Map<string, ApprovalView>();
  /** Messages that no model has read yet. */
  unread: PendingMessage[] = [];
  readonly #connection: Connection;
  readonly #listener: ConversationListener;
  readonly #shown = new Set<string>();
  /** What the last reading of the history held. The events that follow a snapshot may repeat some of it. */
  #readBack = new Set<string>();
  #snapshot: TreeEvent[] | undefined;
  #unreadReads = 0;

  constructor(key: string, connection: Connection, listener: ConversationListener) {
    this.key = key;
    this.draft = new ReplyDraft(key);
    this.#connection = connection;
    this.#listener = listener;
  }

  /** Goes on until `signal` aborts. It rejects if Brood refuses, as for a session that has been deleted. */
  follow(signal: AbortSignal): Promise<void> {
    const watch = async (brood: Brood) => {
      this.#snapshot = [];
      for await (const event of brood.events(this.key, { signal })) {
        await this.#take(brood, event);
        this.#listener.changed();
      }
    };
    return this.#connection.call(watch, Number.POSITIVE_INFINITY).catch((error) => {
      if (!signal.aborted) throw error;
    });
  }

  async readUnread(brood: Brood): Promise<void> {
    const read = ++this.#unreadReads;
    const messages = await brood.pending(this.key);
    if (read === this.#unreadReads) this.unread = messages;
  }

  async #take(brood: Brood, event: TreeEvent | SnapshotEvent): Promise<void> {
    if (event.type === 'snapshot') return this.#catchUp(brood);
    // A reader that has fallen far behind gets a new snapshot on the same stream.
    if (event.type === 'run' && event.phases) this.#snapshot ??= [];
    if (this.#snapshot) return void this.#snapshot.push(event);

    const isOwn = event.sessionKey === this.key;
    this.draft.apply(event);
    if (event.type === 'approval') this.#onApproval(event.approval);
    if (event.type === 'message' && isOwn && !this.#readBack.has(keyOf(event.message))) this.#show(event.message);
    const ended = this.forest.apply(event);
    if (ended) this.#listener.treeEnded(ended);
    const mayHaveRead = event.type === 'message' && event.message.role === 'user' && this.unread.length > 0;
    if (isOwn && (event.type === 'pending' || mayHaveRead)) await this.readUnread(brood);
  }

  async #catchUp(brood: Brood): Promise<void> {
    const [events, forest] = [this.#snapshot ?? [], new Forest()];
    for (const event of events) forest.apply(event);
    const [messages] = await Promise.all([
      history(brood, this.key, EARLIER_MESSAGES),
      this.#readCalls(brood, forest),
      this.readUnread(brood),
    ]);

    const missed = messages.filter((message) => !this.#shown.has(keyOf(message)));
    if (missed.length >= EARLIER_MESSAGES) this.#listener.gap();
    for (const message of missed) this.#show(message);
    this.#readBack = new Set(messages.map(keyOf));

    const wereActive = new Set(this.forest.active.map((tree) => tree.root?.run.runId));
    [this.forest, this.#snapshot] = [forest, undefined];
    for (const tree of forest.trees)
      if (wereActive.has(tree.root?.run.runId) && !forest.active.includes(tree)) this.#listener.treeEnded(tree);

    this.draft.clear();
    for (const event of events) this.draft.apply(event);
    const pending = events.flatMap((event) => (event.type === 'approval' ? event.approval : []));
    const stillPending = new Set(pending.map(({ id }) => id));
    for (const known of [...this.approvals.values()]) if (!stillPending.has(known.id)) this.#settle(known);
    for (const approval of pending) this.#onApproval(approval);
    this.#connection.markUp();
    this.#listener.caughtUp();
  }

  /** A snapshot does not say which command a run is in the middle of, but the run's last message does. */
  async #readCalls(brood: Brood, forest: Forest): Promise<void> {
    const runs = forest.active.flatMap((tree) => tree.nodes.map(({ run }) => run));
    const busy = runs.filter(({ status, waitingFor }) => status === 'running' || waitingFor === 'approval');
    await Promise.all(
      busy.slice(0, CALLS_READ_BACK).map(async ({ runId, sessionKey }) => {
        // A session can be deleted at any time, and its row does without the call.
        for (const message of await history(brood, sessionKey, 2).catch(() => []))
          if (message.runId === runId) forest.apply({ type: 'message', runId, sessionKey, message });
      }),
    );
  }

  #show(message: EntryView): void {
    this.#shown.add(keyOf(message));
    this.#listener.message(message);
  }

  #onApproval(approval: ApprovalView): void {
    if (approval.status !== 'pending') this.#settle(approval);
    else if (!this.approvals.has(approval.id)) {
      this.approvals.set(approval.id, approval);
      this.#listener.asked(approval);
    }
  }

  #settle(approval: ApprovalView): void {
    if (this.approvals.delete(approval.id)) this.#listener.settled(approval);
  }
}
