import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { noSandbox, open } from '../../../../packages/machines/test/fixture.ts';
import { contentsOf, project, sh } from '../git/testing/fixtures.ts';
import { shareDependencies } from './share-dependencies.ts';

const PYTHON = '/usr/bin/python3';
const hasPython = execFileSync('sh', ['-c', `${PYTHON} -c 'import venv' && echo yes; true`]).length > 0;

/** Python cannot make a virtual environment at a path with a colon, as the fixture's own repository has. */
function pythonProject() {
  const { root, repo, create } = project();
  const source = join(root, 'source');
  sh(root, `git clone -q '${repo}' source; cd source; git config user.name A; git config user.email a@example.com`);
  sh(source, `echo 'NAME = "source"' > src/app.py; touch pyproject.toml; echo '_version.py' > .gitignore`);
  sh(source, `git add .; git commit -qm python; echo 'VERSION = 7' > src/_version.py`);
  return { root, source, create: () => create({ source }) };
}

async function shareAndOpen(worktree, options = {}) {
  await shareDependencies(worktree, { wanted: true, isSandboxed: true, secretPaths: [], ...options });
  const { path: root, readable } = worktree;
  return open({ root, readable, isWorktree: true, sandbox: { network: false, tools: options.tools } });
}

test.skipIf(noSandbox || !hasPython).each([true, false])(
  "a virtual environment's scripts and editable install run the worktree's code (as an overlay: %s)",
  async (isSandboxed) => {
    const { source, create } = pythonProject();
    sh(
      source,
      `${PYTHON} -m venv --without-pip env; echo "$PWD/src" > "$(echo env/lib/*/site-packages)/app.pth"
      printf '#!%s\\nimport app, _version; print(app.NAME, _version.VERSION)' "$PWD/env/bin/python" > env/bin/app
      chmod +x env/bin/app; echo 'password' > env/pip.conf`,
    );
    const before = contentsOf(join(source, 'env'));
    const worktree = await create();
    const child = await shareAndOpen(worktree, { isSandboxed });

    const work = `echo 'NAME = "child"' > src/app.py; PYTHONDONTWRITEBYTECODE=1 app; cat env/pip.conf; git status -s`;
    expect(await child.sh(`${work}; echo >> env/pyvenv.cfg`)).toBe('child 7\n M src/app.py\n');
    expect(readdirSync(join(worktree.path, 'env')).length === 0).toBe(isSandboxed);
    expect(contentsOf(join(source, 'env'))).toBe(before);
    expect(worktree.note).toBeUndefined();
    // The parent tests the merged work in the source.
    const parent = open({ root: source, sandbox: isSandboxed && { network: false } });
    expect(await parent.sh('app', { workdir: 'src' })).toBe('source 7\n');
  },
);

test.skipIf(noSandbox || !hasPython)("so does an editable install into the operator's own Python", async () => {
  const { root, source, create } = pythonProject();
  sh(root, `${PYTHON} -m venv --without-pip env; echo ${source}/src > "$(echo env/lib/*/site-packages)/app.pth"`);
  const tools = { operatorEnv: { HOME: join(root, 'home'), PATH: `${root}/env/bin` } };
  const child = await shareAndOpen(await create(), { tools });
  expect(await child.sh(`echo 'NAME = "child"' > src/app.py; python -c 'import app; print(app.NAME)'`)).toBe('child\n');
});

test.skipIf(noSandbox)(
  "only what is installed is shared: not the user's own files, nor where a link leads",
  async () => {
    const { root, repo, create } = project();
    sh(
      repo,
      `mkdir -p ../private src/node_modules/@shop vendor/bundle deps extra target bower_components
    touch ../private/key vendor/bundle/gem deps/draft extra/file target/built bower_components/secret
    printf 'bundle\\nextra\\ntarget\\nbower_components\\n' >> .gitignore
    ln -s ../private node_modules; ln -s "$PWD/src" src/node_modules/@shop/lib`,
    );
    const worktree = await create();
    const secretPaths = [join(repo, 'bower_components/secret')];
    const child = await shareAndOpen(worktree, { wanted: ['extra'], secretPaths });

    expect(await child.sh('echo * */bundle/* extra/*; readlink src/node_modules/@shop/lib; git status -s')).toBe(
      `a.txt b.txt extra src vendor vendor/bundle/gem extra/file\n${worktree.path}/src\n`,
    );
    expect(await child.sh(`cat ${root}/private/key`)).toContain('No such file');
  },
);
