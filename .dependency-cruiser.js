const rule = (name, from, to) => ({ name, severity: 'error', from, to });

export default {
  forbidden: [
    rule('no-circular-imports', { pathNot: 'node_modules' }, { circular: true }),
    {
      ...rule('no-circular-folders', { path: '^(packages|services)/[^/]+/src/.' }, { circular: true }),
      scope: 'folder',
    },
    rule(
      'services-never-import-each-other',
      { path: '^services/([^/]+)/' },
      { path: '^services/', pathNot: '^services/$1/' },
    ),
    rule('only-the-cli-imports-services', { path: '^packages/', pathNot: '^packages/cli/' }, { path: '^services/' }),
    rule(
      'shared-uses-no-node-io',
      { path: '^packages/shared/' },
      { dependencyTypes: ['core'], pathNot: '^(node:)?(assert|buffer|crypto|path|url|util)(/|$)' },
    ),
    rule(
      'shared-uses-no-package-that-does-io',
      { path: '^packages/shared/' },
      { path: '^packages/(?!shared/)|node_modules/(bullmq|express|ioredis|pino|undici)/' },
    ),
    // The client reaches only the public queues.
    rule(
      'only-the-store-imports-ioredis',
      { pathNot: '^packages/(store/|client/src/redis-transport)' },
      { path: 'node_modules/ioredis/' },
    ),
    rule(
      'the-client-takes-only-types-and-backoff-from-brood',
      { path: '^packages/client/' },
      { path: '^packages/(?!client/|shared/src/backoff)', dependencyTypesNot: ['type-only'] },
    ),
    // An import that cannot be followed would slip past every rule above.
    rule('every-import-resolves', {}, { couldNotResolve: true }),
  ],
  options: {
    // A test may reach across any boundary, and a build's chunks import each other.
    exclude: { path: '\\.test\\.ts$|/testing/|^packages/dashboard/dist/' },
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default', 'types'] },
  },
};
