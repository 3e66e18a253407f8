import type { Redis } from 'ioredis';
import type { StoreContext } from '../context.ts';
import type { History } from '../history.ts';
import type { Transcripts } from '../transcripts.ts';
import { ErasedContents } from './erased-contents.ts';
import { ErasedCopies } from './erased-copies.ts';
import { ErasedFolders } from './erased-folders.ts';
import { ErasedJobs } from './erased-jobs.ts';
import { ErasedWork } from './erased-work.ts';

export type ErasedData = ReturnType<typeof erasedData>;

/** Finds and clears each kind of data that an erasure covers. */
export const erasedData = (context: StoreContext, redis: Redis, history: History, transcripts: Transcripts) => ({
  work: new ErasedWork(context.read, history),
  contents: new ErasedContents(context, history, transcripts),
  copies: new ErasedCopies(context, history),
  jobs: new ErasedJobs(context),
  folders: new ErasedFolders(context),

  /** Begins to replace Redis's log, if it keeps one, with one of what it holds now. Resolves to why it would not. */
  async rewriteLog(): Promise<string | undefined> {
    if (!(await redis.info('persistence')).includes('aof_enabled:1')) return undefined;
    return redis.bgrewriteaof().then(
      () => undefined,
      (error: Error) => (error.name === 'ReplyError' ? error.message : Promise.reject(error)),
    );
  },
});
