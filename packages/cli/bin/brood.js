#!/usr/bin/env node
// Plain JavaScript, because a checkout's `brood` may be started by a Node too old to run the TypeScript sources.
import module from 'node:module';
import { restartServerWithHeapFlags } from './heap.js';

if (Number.parseInt(process.versions.node, 10) >= 24) {
  restartServerWithHeapFlags();
  module.enableCompileCache();
  await import('../src/main.ts');
} else {
  await import('./relaunch.js');
}
