// `npm run bench [-- NAME ARGUMENTS…]`. Each benchmark prints its figures as JSON lines; docs/performance.md reads them.
const BENCHMARKS = [
  'compare',
  'scale',
  'breadth',
  'contract',
  'lists',
  'search',
  'backup',
  'worktrees',
  'dependencies',
  'checkpoints',
  'remote',
  'sandbox',
  'growth',
  'memory',
  'providers',
  'bill',
  'streams',
  'grep',
  'trouble',
  'approvals',
  'tenants',
  'erasure',
];

const [name = 'compare'] = process.argv.splice(2, 1);
if (BENCHMARKS.includes(name)) {
  await import(`./${name}.ts`);
} else {
  console.error(`There is no benchmark "${name}". Choose from: ${BENCHMARKS.join(', ')}.`);
  process.exitCode = 2;
}
