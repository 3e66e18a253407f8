// Decisions that were made on a mailbox which has changed since. The tests commit them by hand, to fix their order.
import { concludeTurn, forwardMail, openRetry, unreadResults } from '@brood/shared';
import { expect, test } from 'vitest';
import { finish, lead } from '../support/delegation.ts';
import { spawn } from '../support/model.ts';
import { allBut, prepareWorld } from '../support/world.ts';

/** A parent in its second model call, with two children at work. Nothing passes mail on by itself. */
async function parentOfTwo() {
  const prepared = await prepareWorld();
  const { api, store } = await prepared.inProcess(allBut('completion-announcer'));
  const world = { ...prepared, api, store };
  const { runId, sessionKey } = await lead(world, spawn('First'), spawn('Second'));
  const call = await world.model.next('Lead');
  const read = async () => ({ run: await store.records.run(runId), session: await store.records.session(sessionKey) });
  return { world, call, runId, read };
}

test('a run cannot be done while a child that it did not know of has yet to answer', async () => {
  const { world, read } = await parentOfTwo();
  const { run, session } = await read();
  const change = world.store.change();

  concludeTurn(change, session, run, { inbox: [], pending: 0 }, 'Done');

  expect(await world.store.commit(change)).toEqual({ conflict: 'mail' });
});

test('a retry takes no mail once the inbox that it read has been passed on, even if as much has come since', async () => {
  const { world, call, runId, read } = await parentOfTwo();
  const { api, store } = world;
  call.fail(400);
  await api.ended(runId);
  await finish(world, 'First');
  const { run, session } = await read();
  const inbox = await store.records.inbox(runId);
  const mentionedRuns = await store.records.runsById(inbox.map((mail) => mail.runId));

  // Without a session to hand it to, the result is given up, and the session's record stays as it is.
  await store.transact(async (change) =>
    forwardMail(change, { mailbox: runId, inbox, mentionedRuns, recipient: run, openRuns: [] }),
  );
  const second = await finish(world, 'Second');
  const change = store.change();
  const unread = unreadResults(run, inbox, await store.records.runs([...mentionedRuns.keys()]));
  openRetry(change, session, run, { authority: run.spec.authority, quiet: true, inbox, unread });

  expect(await store.commit(change)).toEqual({ conflict: 'record' });
  expect(await store.records.inbox(runId)).toMatchObject([{ kind: 'result', runId: second.runId }]);
});
