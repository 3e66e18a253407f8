/**
 * Makes one call, and signals its own process just before the given step: the start of a git, or a rename.
 * Prints "interrupted" first, and "done" if the call ends.
 */
import childProcess from 'node:child_process';
import { writeSync } from 'node:fs';
import files from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';
import { WorktreeError } from '@brood/git';
import * as library from '../index.ts';

const { call, argument, step, signal } = JSON.parse(process.argv[2] ?? '');
let steps = 0;

const counted = <Step extends object>(original: Step): Step =>
  new Proxy(original, {
    apply(target, self, args) {
      if (++steps === step) {
        writeSync(1, 'interrupted');
        process.kill(process.pid, signal);
      }
      return Reflect.apply(target as () => unknown, self, args);
    },
  });
childProcess.spawn = counted(childProcess.spawn);
files.rename = counted(files.rename);
syncBuiltinESMExports();

const calls = { ...library };
await calls[call as keyof typeof calls](argument, 'A subject').catch((error) => {
  if (!(error instanceof WorktreeError && steps >= step)) throw error;
});
writeSync(1, 'done');
