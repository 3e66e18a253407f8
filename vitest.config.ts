import { defaultExclude, defineConfig } from 'vitest/config';

/** Left to `npm run test:long`, so that `npm test` stays under five minutes. They start many outside programs, or wait for real timers. */
export const LONG_TESTS = [
  'packages/remote/**/*.test.ts',
  'services/run-executor/src/{acp/run-harness,mcp/servers}.test.ts',
  'services/worktree-provisioner/src/git/{deliver,guest-repository,interruptions,submodules,work}.test.ts',
  'test/browser/*.test.ts',
  'test/cli/{approvals,backup,chat,client,daily,host,retry,run,tokens}.test.ts',
  'test/erasure/*.test.ts',
  'test/history/{leaving-redis,moved-work}.test.ts',
  'test/isolation/*.test.ts',
  'test/examples/{python,refund}.test.ts',
  'test/redis/memory.test.ts',
  'test/scenarios/approvals-{durability,harnesses,hosts,mcp}.test.ts',
  'test/scenarios/{archiving,media,observability,provider-limits,provider-outages,queue-tools,spawn-limits}.test.ts',
  'test/scenarios/{mcp-server,trouble,worktrees}.test.ts',
  'test/scenarios/{checkouts-cli,harnesses,input-limits,mcp-tools,placement*,projects*,work-comes-back}.test.ts',
];

export default defineConfig({
  // The source, and not a build that may be older.
  resolve: { alias: { 'brood/client': '@brood/client' } },
  test: {
    include: ['{packages,services,test}/**/*.test.ts'],
    exclude: [...defaultExclude, ...LONG_TESTS],
    globalSetup: ['test/support/global-setup.ts'],
    // Most test files also run a Redis and other processes, so more workers than this starve a two-core machine.
    maxWorkers: 2,
    // These catch hangs. They are not assertions, and must hold on a busy machine.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 30_000, interval: 25 } },
    env: { BROOD_LOG_LEVEL: process.env.BROOD_LOG_LEVEL ?? 'silent' },
  },
});
