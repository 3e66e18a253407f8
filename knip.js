import { workspaceDependencies } from './infra/package/dependencies.js';

export default {
  ignoreBinaries: ['bwrap', 'flock', 'llama-server', 'postgres', 'redis-server', 'unshare', 'vite'],
  workspaces: {
    '.': {
      entry: [
        'examples/*.ts',
        'infra/check-programs.js',
        'infra/package/{brood,pdf-text,polyfills}.js',
        'test/bench/*.ts',
        'test/bench/compare/**/*.mjs',
        'test/{simulation,chaos}/main.ts',
        'test/chaos/{run,skewed-clock}.ts',
        'test/harnesses/{run,vitest.config,*.harness}.ts',
        'test/compose/{trial,model}.ts',
        'test/redis/{vitest.config,*.slow}.ts',
        'test/{memory,helm,hosts}/*.slow.ts',
        'test/hosts/init.ts',
        'test/vitest.long.config.ts',
        'test/package/{consumer.ts,log-imports.js}',
      ],
      // The package's build needs the workspaces' dependencies here, and a test keeps the two lists in step.
      ignoreDependencies: [
        ...workspaceDependencies().map(([name]) => name),
        'dependency-cruiser',
        'testcontainers',
        '@restatedev/restate-sdk',
        'publint',
      ],
    },
    'packages/history': { entry: ['src/sqlite-worker.js'] },
    'packages/media': { entry: ['src/pdf-text.js'] },
    'packages/cli': { entry: ['bin/heap.d.ts', 'bin/relaunched.js', 'src/redis/write-compose-secrets.ts'] },
    'services/run-executor': {
      entry: ['src/acp/testing/agent.ts'],
      ignoreDependencies: ['@modelcontextprotocol/server-everything'],
    },
    'services/worktree-provisioner': { entry: ['src/git/testing/interrupted-call.ts'] },
  },
  vitest: { entry: ['**/*.test.ts'] },
};
