import { chmodSync, existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { noSandbox, open, SECRET, scratch } from '../../../test/fixture.ts';
import { readPackageSettings } from './package-settings.ts';

const CERTIFICATE = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
const script = (body) => `#!/bin/sh\n${body}\n`;

/** An operator's home with these files. Those that begin with `#!` are programs. */
function homeWith(files) {
  const { base, root, outside } = scratch(
    Object.fromEntries(Object.entries(files).map(([path, text]) => [`../home/${path}`, text])),
  );
  const home = join(base, 'home');
  for (const [path, text] of Object.entries(files)) if (text.startsWith('#!')) chmodSync(join(home, path), 0o755);
  return { base, home, root, outside };
}

test.skipIf(noSandbox)(
  "commands get the operator's toolchains and caches, and nothing else of their home",
  async () => {
    const nvm = '.nvm/versions/node/v7';
    const secrets = [`${nvm}/etc/npmrc`, '.pyenv/versions/3/pip.conf', '.cargo/credentials.toml', '.cargo/bin/.env'];
    secrets.push('.local/share/keyring', 'tools/notes', 'repository/bin/deploy', 'lib/diary', '.ssh/key');
    const { base, home, root, outside } = homeWith({
      ...Object.fromEntries(secrets.map((path) => [path, SECRET])),
      [`${nvm}/bin/node`]: script('cat "$(dirname "$0")/../lib/version"'),
      [`${nvm}/lib/version`]: 'v7\n',
      '.pyenv/shims/python': script('exec "$PYENV_ROOT/versions/3/bin/python"'),
      '.pyenv/versions/3/bin/python': script('echo Python 3'),
      '.local/share/pipx/venvs/tool/bin/tool': script('echo tool'),
      '.local/bin/other': script(''),
      'tools/cc': script('echo compiler'),
      'bin/own': script('echo own'),
      'repository/.git/HEAD': '',
      'repository/linked': script(SECRET),
      'sdk/bin/added': script('echo "$GREETING"'),
      '.cargo/registry/crate': 'downloaded\n',
      '.npmrc': `registry=https://mirror.example/\n//mirror.example/:_authToken=${SECRET}\n`,
    });
    symlinkSync('../share/pipx/venvs/tool/bin/tool', join(home, '.local/bin/tool'));
    symlinkSync('../../.ssh/key', join(home, '.local/bin/key'));
    symlinkSync('../repository/linked', join(home, 'tools/linked'));
    symlinkSync('../sdk/bin/added', join(home, 'tools/nickname'));
    // What a command in the workspace could have left on the PATH.
    symlinkSync(outside, join(root, 'bin'));
    const folders = [`${nvm}/bin`, '.pyenv/shims', '.cargo/bin', '.local/bin', 'tools', 'bin', 'repository/bin', '.'];
    const PATH = [...folders.map((folder) => join(home, folder)), join(root, 'bin'), '/usr/bin'].join(':');
    const tools = {
      operatorEnv: { HOME: home, PATH, NPM_TOKEN: SECRET },
      withCaches: true,
      paths: [join(home, 'sdk')],
      env: { PATH: join(home, 'sdk/bin'), GREETING: 'added' },
    };
    const { sh } = open({ root, sandbox: { network: false, tools } });

    expect(
      await sh('node; python; tool; cc; own; added; nickname; tail -n 1 ~/.npmrc; cat ~/.cargo/registry/crate'),
    ).toBe('v7\nPython 3\ntool\ncompiler\nown\nadded\nadded\nregistry=https://mirror.example/\ndownloaded\n');
    expect(await sh(`env; grep -Rs . ${base} ~`)).not.toContain(SECRET);
    expect(await sh(`find ${home} -writable ! -type l -size +0 -o -writable -type d`)).toBe('');
    expect(await sh('cd ~/.cargo/registry; echo changed > crate; touch new; cat crate')).toBe('changed\n');
    expect(readFileSync(join(home, '.cargo/registry/crate'), 'utf8')).toBe('downloaded\n');
    expect(existsSync(join(home, '.cargo/registry/new'))).toBe(false);

    const other = (changes) => open({ root, sandbox: { network: false, tools: { ...tools, ...changes } } });
    expect(await other({ withCaches: false }).sh('cat ~/.cargo/registry/crate')).toContain('No such file');
    await expect(other({ paths: [join(root, 'bin')] }).sh('true')).rejects.toThrow('is a symbolic link');
    await expect(other({ paths: [join(home, 'none')] }).sh('true')).rejects.toThrow('none, which does not exist');
  },
);

test("package managers' settings pass without their credentials", () => {
  const { home } = homeWith({
    'company.pem': `${CERTIFICATE}-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----\n`,
    '.npmrc': '\uFEFF@shop:registry=https://ann:hunter2@npm.example/\r\n_auth=hunter2\r\ncafile=~/company.pem\r\n',
    '.yarnrc.yml': 'npmScopes:\n  shop:\n    npmAuthToken: hunter2\nnpmRegistryServer: "https://npm.example"\n',
    '.config/pip/pip.conf':
      '[global]\nextra-index-url =\n  https://hunter2@a.example\n  https://b.example\npassword = x\n  hunter2\n',
    '.cargo/config.toml':
      '[source.crates-io]\nreplace-with = "own" # hunter2\n[registries.own]\n  index = "sparse+https://c.example/"\n  token = "hunter2"\n[env]\nKEY = "hunter2"\n',
    '.m2/settings.xml':
      '<settings><servers>hunter2</servers><mirrors><url>https://a:hunter2@m</url></mirrors></settings>',
  });
  const env = {
    HTTPS_PROXY: 'http://ann:hunter2@proxy:3128',
    NODE_EXTRA_CA_CERTS: join(home, 'company.pem'),
    GOPROXY: 'https://go.example,direct',
    npm_config__auth: 'hunter2',
    UV_INDEX_OWN_PASSWORD: 'hunter2',
    GOOGLE_API_KEY: 'hunter2',
  };
  const read = (withProxy) => readPackageSettings(env, { home, homeInside: '/h', withProxy });
  const settings = read(true);

  const copy = `/h/.certificates${home}/company.pem`;
  expect(JSON.stringify(settings)).not.toContain('hunter2');
  expect(settings.env).toEqual({ HTTPS_PROXY: 'http://proxy:3128', NODE_EXTRA_CA_CERTS: copy, GOPROXY: env.GOPROXY });
  expect(settings.files).toMatchObject({
    [copy.slice('/h/'.length)]: CERTIFICATE,
    '.npmrc': expect.stringContaining(`@shop:registry=https://npm.example/\ncafile=${copy}\n`),
    '.yarnrc.yml': 'npmRegistryServer: "https://npm.example"\n',
    '.config/pip/pip.conf': '[global]\nextra-index-url =\n  https://a.example\n  https://b.example\n',
    '.cargo/config.toml':
      '[source.crates-io]\nreplace-with = "own"\n[registries.own]\n  index = "sparse+https://c.example/"\n[env]\n',
    '.m2/settings.xml': '<settings><mirrors><url>https://m</url></mirrors></settings>\n',
  });
  expect(read(false).env).not.toHaveProperty('HTTPS_PROXY');
  expect(readPackageSettings(env, { home, homeInside: '/h', withProxy: true, withoutRegistries: true })).toEqual({
    env: { HTTPS_PROXY: 'http://proxy:3128', NODE_EXTRA_CA_CERTS: copy },
    files: { [copy.slice('/h/'.length)]: CERTIFICATE },
  });
});

test.each([
  ['.npmrc', '  registry=https://a.example/\n  //a.example/:_authToken=hunter2\n'],
  ['.npmrc', 'registry=https://ann:hunter2/x+y@a.example/\n'],
  ['.npmrc', 'registry=https://a.example/?token=hunter2\n'],
  [
    '.yarnrc.yml',
    'npmRegistryServer: https://a.example/\nnpmScopes:\n  shop:\n    # Ours\n    npmRegistryServer: https://hunter2.example\n    npmAuthToken: hunter2\n',
  ],
  ['.cargo/config.toml', '[registries.own]\n  index = "https://a.example/"\n  "token" = "hunter2"\n'],
  ['.config/uv/uv.toml', 'extra-index-url = [\n  "https://hunter2@a.example/", # hunter2\n]\n'],
])('no credential passes in %s: %j', (path, text) => {
  const { home } = homeWith({ [path]: text });
  const copy = readPackageSettings({}, { home, homeInside: '/h', withProxy: false }).files[path];
  expect(copy).toContain('https://a.example/');
  expect(copy).not.toContain('hunter2');
});
