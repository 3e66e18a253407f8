// Builds dist/, which is what the package ships: Node does not run TypeScript from under node_modules.
// With --client only `brood/client`, which a checkout's examples import.
import { execSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';
import { dts } from 'rolldown-plugin-dts';
import { manifest, ROOT } from './dependencies.js';

const DIST = join(ROOT, 'dist');
const CLIENT = { client: 'packages/client/src/index.ts' };

/** Chunks all lie directly in dist/, so what they find by `import.meta` lies there too. */
const bundle = (input, plugins = []) =>
  build({
    cwd: ROOT,
    input,
    plugins,
    platform: 'node',
    transform: { target: 'node20.19' },
    external: Object.keys(manifest.dependencies).map((name) => new RegExp(`^${name}($|/)`)),
    output: { dir: DIST, format: 'esm' },
  });

const dashboardInDist = {
  name: 'dashboard-in-dist',
  transform: (code) => code.replace("resolve('@brood/dashboard/", "resolve('./dashboard/"),
};

/** Puts the licence of each library that is built into a chunk at the top of that chunk. */
const licences = {
  name: 'licences',
  banner({ moduleIds }) {
    const folders = new Set(moduleIds.flatMap((id) => /^.*\/node_modules\/(?:@[^/]+\/)?[^/]+/.exec(id) ?? []));
    const notices = [...folders].map((folder) => {
      const { name, version, license, author } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
      const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
      const terms = file ? readFileSync(join(folder, file), 'utf8') : `${license} licence. Copyright ${author}.`;
      return `/*! ${name} ${version}\n${terms.replaceAll('*/', '* /')}\n*/`;
    });
    return notices.join('\n');
  },
};

const isWhole = !process.argv.includes('--client');

if (isWhole) rmSync(DIST, { recursive: true, force: true });
// By itself, so that it shares no chunk with the services.
await bundle(CLIENT);
if (isWhole) {
  await bundle(
    { cli: 'packages/cli/src/main.ts', heap: 'packages/cli/bin/heap.js', polyfills: 'infra/package/polyfills.js' },
    [dashboardInDist, licences],
  );
  await bundle(CLIENT, [dts({ cwd: ROOT, tsconfig: 'tsconfig.package.json', dtsOnly: true })]);
  cpSync(join(ROOT, 'packages/history/src/sqlite-worker.js'), join(DIST, 'sqlite-worker.js'));
  await bundle({ 'pdf-text': 'infra/package/pdf-text.js' });
  cpSync(join(ROOT, 'packages/store/src/lua'), join(DIST, 'lua'), { recursive: true });
  execSync('vite build --logLevel warn --outDir ../../dist/dashboard --emptyOutDir', {
    cwd: join(ROOT, 'packages/dashboard'),
    stdio: ['ignore', 2, 2],
  });
}
