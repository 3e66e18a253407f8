import { defaultExclude, defineConfig } from 'vitest/config';
import usual, { LONG_TESTS } from '../vitest.config.ts';

// Some of these repeat a git operation once for each of its steps, which takes over a minute on a slow machine.
const testTimeout = 180_000;

export default defineConfig({
  ...usual,
  test: { ...usual.test, include: LONG_TESTS, exclude: defaultExclude, testTimeout },
});
