// The operator's registries, proxies and certificates, without credentials. Only settings that are named here pass.
import { existsSync, readFileSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';

/** As the files spell them, in lower case and without `-` or `_`. */
const PUBLIC_KEYS = new Set(
  [
    // npm, pnpm and Yarn
    'registry strictssl nodedir legacypeerdeps enginestrict ignorescripts fund audit omitlockfileregistryresolved',
    'fetchretries fetchtimeout minreleaseage minimumreleaseage npmregistryserver ca',
    // pip and uv
    'indexurl extraindexurl trustedhost timeout defaulttimeout retries disablepipversioncheck',
    'index defaultindex name url default explicit nativetls',
    // Cargo and Go
    'replacewith protocol gitfetchwithcli goproxy gosumdb goprivate gonoproxy gonosumdb goinsecure goflags gotoolchain',
  ].flatMap((line) => line.split(' ')),
);
const PROXY_KEYS = new Set(['proxy', 'httpproxy', 'httpsproxy', 'allproxy', 'noproxy']);
const CERTIFICATE_KEYS = new Set(['cafile', 'cert', 'cainfo', 'httpscafilepath']);

const SETTING_PREFIX = /^(npm_config_|pip_|uv_|yarn_|corepack_npm_|cargo_http_|(?=go)|(?=(https?|all|no)_proxy$))/i;
const CERTIFICATE_VARIABLES = [
  'SSL_CERT_FILE',
  'NODE_EXTRA_CA_CERTS',
  'REQUESTS_CA_BUNDLE',
  'CURL_CA_BUNDLE',
  'GIT_SSL_CAINFO',
  'DENO_CERT',
];

/** Every sandbox has it. */
const SYSTEM_BUNDLE = '/etc/ssl/certs/ca-certificates.crt';

export interface PackageSettings {
  /** Contents by path from the sandbox's home. */
  files: Record<string, string>;
  env: Record<string, string>;
}

/** `homeInside` is the sandbox's home. A proxy is of use only with the host's own network. */
export function readPackageSettings(
  env: NodeJS.ProcessEnv,
  {
    home,
    homeInside,
    withProxy,
    withoutRegistries,
  }: { home: string; homeInside: string; withProxy: boolean; withoutRegistries?: boolean },
): PackageSettings {
  const files: Record<string, string> = {};

  /** A bundle may have a private key in it, so its certificates are copied out. */
  function copyCertificates(path: string): string | undefined {
    if (path === SYSTEM_BUNDLE) return path;
    const text = isAbsolute(path) ? textOf(path) : '';
    const found = text.match(/-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]+-----END \1-----/g);
    if (!found) return undefined;
    const copy = join('.certificates', path);
    files[copy] = `${found.join('\n')}\n`;
    return join(homeInside, copy);
  }

  /** What a setting becomes in the sandbox, if it may pass. */
  function valueFor(name: string, value: string): string | undefined {
    const key = name.replace(/^@[^:/]+:|^.*\.|[-_]|\[\]$/g, '').toLowerCase();
    if (CERTIFICATE_KEYS.has(key)) {
      const path = value.trim().replace(/^(["'])(.*)\1$/, '$2');
      const copy = copyCertificates(path.replace(/^~(?=\/)/, home));
      return copy && value.replace(path, () => copy);
    }
    const passes = PROXY_KEYS.has(key) ? withProxy : PUBLIC_KEYS.has(key) && !withoutRegistries;
    return passes ? withoutCredentials(value) : undefined;
  }

  for (const [path, sources] of Object.entries(withoutRegistries ? {} : settingsFiles(env, home))) {
    const kept = sources.map((source) => keepSettings(textOf(source), valueFor)).join('');
    if (kept) files[path] = kept;
  }
  const mirrors = mavenMirrors(textOf(join(home, '.m2/settings.xml')));
  if (mirrors && !withoutRegistries) files['.m2/settings.xml'] = `<settings>${mirrors}</settings>\n`;
  const versions = textOf(join(home, '.tool-versions'));
  if (versions) files['.tool-versions'] = versions;

  const passed = Object.entries(env).flatMap(([name, value = '']) => {
    const key = CERTIFICATE_VARIABLES.includes(name)
      ? 'cafile'
      : SETTING_PREFIX.test(name) && name.replace(SETTING_PREFIX, '');
    const inside = key && valueFor(key, value);
    return inside ? [[name, inside]] : [];
  });
  return { files, env: Object.fromEntries(passed) };
}

/** Each file of the sandbox's home, and the operator's files that go into it. Of two settings, the later holds. */
function settingsFiles(env: NodeJS.ProcessEnv, home: string): Record<string, string[]> {
  const config = env.XDG_CONFIG_HOME || join(home, '.config');
  const cargo = env.CARGO_HOME || join(home, '.cargo');
  const firstOf = (...paths: (string | undefined)[]) =>
    paths.filter((path) => path && existsSync(path)).slice(0, 1) as string[];
  return {
    '.npmrc': [
      ...firstOf(
        env.NPM_CONFIG_GLOBALCONFIG,
        env.npm_config_globalconfig,
        '/usr/local/etc/npmrc',
        '/usr/etc/npmrc',
        '/etc/npmrc',
      ),
      ...firstOf(env.NPM_CONFIG_USERCONFIG, env.npm_config_userconfig, join(home, '.npmrc')),
    ],
    '.yarnrc.yml': [join(home, '.yarnrc.yml')],
    // pip reads both, and refuses a file that repeats a section.
    '.pip/pip.conf': firstOf('/etc/pip.conf', '/etc/xdg/pip/pip.conf'),
    '.config/pip/pip.conf': firstOf(env.PIP_CONFIG_FILE, join(config, 'pip/pip.conf'), join(home, '.pip/pip.conf')),
    '.config/uv/uv.toml': firstOf(join(config, 'uv/uv.toml'), '/etc/uv/uv.toml'),
    '.cargo/config.toml': firstOf(join(cargo, 'config'), join(cargo, 'config.toml')),
    '.config/go/env': [goSettingsFile(env, home)],
  };
}

const goSettingsFile = (env: NodeJS.ProcessEnv, home: string): string =>
  env.GOENV || join(env.XDG_CONFIG_HOME || join(home, '.config'), 'go/env');

export const goSettingsOf = (env: NodeJS.ProcessEnv, home: string): string => textOf(goSettingsFile(env, home));

/** Of the indented lines below a setting, only URLs, hosts and quoted items are more of its value. Any other may be a token's. */
const MORE_OF_VALUE = /[ \t]+(\w[\w+]*:\/\/\S+|[\w.-]+(:\d+)?|("[^"\n]*",? *)+\]?|\])[ \t]*([ \t][#;].*)?$|\].*/;
const ENTRY = new RegExp(String.raw`^[ \t]*\[.*|^[ \t]*[^\s#;].*(\n(${MORE_OF_VALUE.source}))*`, 'gm');

/** INI, TOML, `KEY=value` and the top level of YAML: section headings, and the settings that `valueFor` lets pass. */
function keepSettings(text: string, valueFor: (key: string, value: string) => string | undefined): string {
  const entries = text.match(ENTRY) ?? [];
  let hasSettings = false;
  const kept = entries.flatMap((entry) => {
    if (/^\s*\[/.test(entry)) return [`${withoutCredentials(entry.replace(/\s#.*/, ''))}\n`];
    const [, start, key = '', value = ''] = /^(\s*((?:@[^:\s]+:)?[\w.[\]-]+)[ \t]*[=:])(.*)$/s.exec(entry) ?? [];
    // In YAML, an indented key belongs to the one above it.
    if (/^\s.*:$/.test(start ?? '')) return [];
    // A comment or an inline table may hold anything.
    const inside = start && !value.includes('{') && valueFor(key, value.replace(/[ \t]+[#;].*/g, ''));
    hasSettings ||= Boolean(inside);
    return inside ? [`${start}${inside}\n`] : [];
  });
  return hasSettings ? kept.join('') : '';
}

/** Maven uses a downloaded file offline only under the name of the mirror that it came from. */
const mavenMirrors = (xml: string): string =>
  withoutCredentials(/<mirrors>.*?<\/mirrors>/s.exec(xml.replace(/<!--.*?-->/gs, ''))?.[0] ?? '');

/** Drops a URL's user, its password, which may have a slash that nobody escaped, and its query. */
const withoutCredentials = (text: string): string =>
  text
    .replace(/(:\/\/)([^\s/]*|[^\s/:]+:(?!\d+\/)[^\s,]*)@/g, '$1')
    .replace(/^(\s*"?)[^\s/@"]+:[^\s/]*@/, '$1')
    .replace(/(:\/\/[^\s?]*)\?[^\s"',<]*/g, '$1');

function textOf(path: string): string {
  try {
    return readFileSync(path, 'utf8').replace(/^\uFEFF|\r/g, '');
  } catch {
    // What the operator's own tools cannot read is no setting of theirs.
    return '';
  }
}
