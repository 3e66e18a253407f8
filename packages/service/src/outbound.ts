import { Agent, type Dispatcher, EnvHttpProxyAgent } from 'undici';

/** A proxy would take these names for itself, which would make a local model server unreachable. */
const THIS_HOST = 'localhost,127.0.0.1,[::1]';

/** The dispatcher for servers that the configuration names. It uses the environment's proxy, if there is one. */
export function outboundDispatcher(options: Agent.Options = {}, env = process.env): Dispatcher {
  const [httpProxy, httpsProxy] = [proxyIn(env, 'HTTP_PROXY'), proxyIn(env, 'HTTPS_PROXY')];
  const noProxy = read(env, 'NO_PROXY');
  // The other agent parses the address of each request, even with no proxy to choose.
  if (!(httpProxy || httpsProxy) || noProxy === '*') return new Agent(options);
  return new EnvHttpProxyAgent({ ...options, httpProxy, httpsProxy, noProxy: `${noProxy},${THIS_HOST}` });
}

/** The proxy that `outboundDispatcher` would choose, for a caller that makes the connection itself. */
export function proxyFor(protocol: string, host: string, port: number, env = process.env): URL | undefined {
  const proxy = (protocol === 'https:' && proxyIn(env, 'HTTPS_PROXY')) || proxyIn(env, 'HTTP_PROXY');
  const bracketed = host.includes(':') ? `[${host}]` : host;
  const isExempt = `${read(env, 'NO_PROXY')},${THIS_HOST}`.split(/[,\s]+/).some((entry) => {
    const suffix = `.${entry.toLowerCase().replace(/^\*?\./, '')}`;
    return entry === '*' || [`.${bracketed}`, `.${bracketed}:${port}`].some((name) => name.endsWith(suffix));
  });
  return proxy && !isExempt ? new URL(proxy) : undefined;
}

const read = (env: NodeJS.ProcessEnv, name: string): string => env[name.toLowerCase()] || env[name] || '';

function proxyIn(env: NodeJS.ProcessEnv, name: string): string {
  const proxy = read(env, name);
  // The value may hold a password, so it is not quoted.
  if (proxy && !(proxy.includes('://') && URL.canParse(proxy))) {
    throw new Error(`${name} must be a URL, such as http://proxy.example.com:3128`);
  }
  return proxy;
}
