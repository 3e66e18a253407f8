// A Kubernetes API server and its etcd, on loopback, for one test file. It has no nodes, so no pod ever runs.
import { execFile, spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { freePort } from '../support/redis.ts';

const flagsOf = (flags) => Object.entries(flags).map(([name, value]) => `--${name}=${value}`);

export async function startControlPlane() {
  const folder = await mkdtemp(join(tmpdir(), 'brood-helm-'));
  const file = (name) => join(folder, name);
  const [etcdPort, peerPort, port, token] = [await freePort(), await freePort(), await freePort(), randomUUID()];
  const [etcdUrl, peerUrl] = [etcdPort, peerPort].map((one) => `http://127.0.0.1:${one}`);
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority': file('apiserver.crt') };
  const kubeconfig = {
    clusters: [{ name: 'test', cluster }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    'current-context': 'test',
  };
  await writeFile(file('accounts.key'), privateKey.export({ type: 'pkcs1', format: 'pem' }));
  await writeFile(file('tokens.csv'), `${token},test,test,system:masters\n`);
  await writeFile(file('kubeconfig'), JSON.stringify(kubeconfig), { mode: 0o600 });

  const servers = [];
  let failure: Error | undefined;
  function launch(program, flags) {
    const child = spawn(program, flagsOf(flags), { stdio: ['ignore', 'ignore', 'pipe'] });
    let log = '';
    child.stderr.on('data', (chunk) => {
      log = (log + chunk).slice(-2000);
    });
    const closed = once(child, 'close').then(
      () => new Error(`${program} stopped:\n${log}`),
      () => new Error(`${program} must be on the PATH; see docs/kubernetes.md`),
    );
    servers.push({ child, closed: closed.then((error) => (failure ??= error)) });
  }
  launch('etcd', {
    'data-dir': file('etcd'),
    'listen-client-urls': etcdUrl,
    'advertise-client-urls': etcdUrl,
    'listen-peer-urls': peerUrl,
  });
  launch('kube-apiserver', {
    'etcd-servers': etcdUrl,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'secure-port': port,
    'cert-dir': folder,
    'token-auth-file': file('tokens.csv'),
    'authorization-mode': 'RBAC',
    'allow-privileged': true,
    'service-cluster-ip-range': '10.0.0.0/24',
    'service-account-issuer': 'test',
    'service-account-key-file': file('accounts.key'),
    'service-account-signing-key-file': file('accounts.key'),
    // No controller is there to make the default account.
    'disable-admission-plugins': 'ServiceAccount',
  });

  // Nothing of the user's own cluster or Helm settings gets through.
  const env = { PATH: process.env.PATH, HOME: folder, KUBECONFIG: file('kubeconfig') };
  function run(program, args, input = '') {
    const running = promisify(execFile)(program, args, { env, maxBuffer: 2 ** 26 });
    running.child.stdin.on('error', () => {}).end(input);
    return running;
  }
  async function stop() {
    for (const { child } of servers) child.kill('SIGKILL');
    await Promise.all(servers.map(({ closed }) => closed));
    await rm(folder, { recursive: true, force: true });
  }

  const isReady = () =>
    run('kubectl', ['get', '--raw', '/readyz']).catch((error) => {
      if (error.code === 'ENOENT') failure ??= error;
    });
  while (!(await isReady())) {
    if (failure) await stop().then(() => Promise.reject(failure));
    await sleep(500);
  }
  return { run, stop };
}
