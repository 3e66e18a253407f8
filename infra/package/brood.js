#!/usr/bin/env node
// The package's `brood`. Linked to a checkout, as by `npx` or `npm link`, it runs the source and not an old build.
import { existsSync } from 'node:fs';
import module from 'node:module';

const source = new URL('../../packages/cli/bin/brood.js', import.meta.url);

if (existsSync(source)) {
  await import(source);
} else {
  (await import('../../dist/heap.js')).restartServerWithHeapFlags();
  module.enableCompileCache?.();
  if (Number.parseInt(process.versions.node, 10) < 24) await import('../../dist/polyfills.js');
  await import('../../dist/cli.js');
}
