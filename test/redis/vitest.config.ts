// What is too slow for `npm test`, or is run only by hand. The npm scripts choose among these files by name.
import { defineConfig } from 'vitest/config';
import { default as usual } from '../../vitest.config.ts';

export default defineConfig({
  test: {
    ...usual.test,
    include: ['test/*/*.slow.ts', 'test/fixtures/make.ts'],
    maxWorkers: 1,
    testTimeout: 240_000,
    expect: { poll: { timeout: 90_000, interval: 100 } },
  },
});
