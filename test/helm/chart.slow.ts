// Does a real API server take the chart? It needs helm, kubectl, kube-apiserver and etcd on the PATH.
import { join } from 'node:path';
import { resolveConfig } from '@brood/shared';
import { afterAll, beforeAll, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { SERVICES } from '../../packages/cli/src/services.ts';
import { STOP_MARGIN_MS } from '../../packages/cli/src/start-brood.ts';
import { startControlPlane } from './control-plane.ts';

const CHART = join(import.meta.dirname, '../../infra/helm');
/** A folder with KEDA's own definitions of ScaledObject and TriggerAuthentication. */
const KEDA_CRDS = process.env.BROOD_KEDA_CRDS;

let plane: Awaited<ReturnType<typeof startControlPlane>>;
beforeAll(async () => {
  plane = await startControlPlane();
}, 240_000);
afterAll(() => plane?.stop());

const kubectl = (args, input) => plane.run('kubectl', args.split(' '), input);
const list = async (namespace, kinds) =>
  JSON.parse((await kubectl(`-n ${namespace} get ${kinds} -o json`)).stdout).items;
const helm = (args, values) =>
  plane.run(
    'helm',
    [...args, CHART, '-f', '-'],
    JSON.stringify({ image: { repository: 'example.com/brood' }, ...values }),
  );

/** Installs it in a namespace that enforces a Pod Security level, and makes a pod from each template as a controller would. */
async function install(namespace, level, values, release = 'brood') {
  await kubectl(`create namespace ${namespace}`);
  await kubectl(`label namespace ${namespace} pod-security.kubernetes.io/enforce=${level}`);
  const upgrade = (values) => helm(['upgrade', '--install', '-n', namespace, release], values);
  expect((await upgrade(values)).stderr).toBe('');
  // Unlike Helm, this refuses a field that the server does not know.
  const rendered = await helm(['template', '-n', namespace, release], values);
  await kubectl(
    `-n ${namespace} apply --server-side --force-conflicts --dry-run=server --validate=strict -f -`,
    rendered.stdout,
  );

  const workloads = await list(namespace, 'deployments,statefulsets');
  const pods = workloads.map(({ metadata: { name }, spec: { template, volumeClaimTemplates = [] } }) => {
    const claims = volumeClaimTemplates.map(({ metadata }) => ({
      name: metadata.name,
      persistentVolumeClaim: { claimName: name },
    }));
    const spec = { ...template.spec, volumes: [...template.spec.volumes, ...claims] };
    // A StatefulSet's controller adds this label, whose value may have 63 characters.
    const labels = {
      ...template.metadata.labels,
      ...(claims[0] && { 'controller-revision-hash': `${name}-0123456789` }),
    };
    return { apiVersion: 'v1', kind: 'Pod', metadata: { name, labels }, spec };
  });
  await kubectl(`-n ${namespace} create -f -`, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: pods }));
  const containers = pods.flatMap(({ spec }) => spec.containers);
  expect([...new Set(containers.map(({ args }) => args[2]))].sort()).toEqual(Object.keys(SERVICES).sort());
  const executors = workloads.find(({ metadata }) => metadata.name.endsWith('run-executor'));
  return { executors, containers, upgrade };
}

test('by default each executor has its own volume and may make sandboxes, and a new configuration restarts the pods', async () => {
  const { executors, containers, upgrade } = await install('usual', 'privileged', {});
  const { spec } = executors.spec.template;
  expect(executors).toMatchObject({ kind: 'StatefulSet', spec: { replicas: 2 } });
  expect(spec.hostUsers).toBe(false);
  const unmasked = containers.filter(({ securityContext }) => securityContext.procMount === 'Unmasked');
  expect(unmasked.map(({ name }) => name)).toEqual(['run-executor', 'worktree-provisioner', 'placement']);
  expect(containers[0].image).toBe(`example.com/brood:${manifest.version}`);
  expect(await list('usual', 'secrets --field-selector type=Opaque')).toEqual([]);
  expect(await list('usual', 'pods -l app.kubernetes.io/component=gateway')).toMatchObject([
    { metadata: { labels: (await list('usual', 'services'))[0].spec.selector } },
  ]);
  const stopSeconds = (config) =>
    resolveConfig(config, { env: {}, baseDir: '/' }).executor.drainSeconds + STOP_MARGIN_MS / 1000;
  expect(spec.terminationGracePeriodSeconds).toBeGreaterThan(stopSeconds({}));

  const config = { executor: { drainSeconds: 300 }, principals: { maxBacklog: 25_000_000 } };
  await upgrade({ config });
  const [{ spec: after }] = await list('usual', 'statefulsets');
  const [{ data }] = await list('usual', 'configmaps -l app.kubernetes.io/name=brood');
  expect(JSON.parse(data['brood.json5'])).toEqual(config);
  expect(after.template.metadata.annotations).not.toEqual(executors.spec.template.metadata.annotations);
  expect(after.template.spec.terminationGracePeriodSeconds).toBeGreaterThan(stopSeconds(config));
});

test('without sandboxes it meets the restricted level, and executors on a shared volume scale both ways', async () => {
  const { executors } = await install('strict', 'restricted', {
    sandbox: { mode: 'none' },
    storage: { mode: 'shared', initContainers: [{ name: 'clone', args: ['git', 'init', '/volume/workspace'] }] },
    autoscaling: { mode: 'hpa' },
    env: [{ name: 'BROOD_LOG_LEVEL', value: 'debug' }],
    envFrom: [{ secretRef: { name: 'keys' } }],
    pod: {
      labels: { team: 'agents' },
      nodeSelector: { pool: 'agents' },
      volumes: [{ name: 'ssh', secret: { secretName: 'ssh' } }],
      volumeMounts: [{ name: 'ssh', mountPath: '/run/secrets/ssh' }],
    },
  });
  const [{ spec }] = await list('strict', 'horizontalpodautoscalers');
  expect(spec.scaleTargetRef).toMatchObject({ kind: executors.kind, name: executors.metadata.name });
  expect(spec.behavior.scaleDown).toMatchObject({ selectPolicy: 'Max', policies: [{ type: 'Pods', value: 1 }] });
  expect(await list('strict', 'persistentvolumeclaims')).toMatchObject([{ spec: { accessModes: ['ReadWriteMany'] } }]);
});

test('executors with volumes of their own are not scaled down, and the longest release name fits', async () => {
  const values = { sandbox: { mode: 'privileged' }, autoscaling: { mode: 'hpa' } };
  await install('long', 'privileged', values, 'a'.repeat(53));
  const [{ spec }] = await list('long', 'horizontalpodautoscalers');
  expect(spec.behavior.scaleDown.selectPolicy).toBe('Disabled');
});

test.skipIf(!KEDA_CRDS)("KEDA's definitions take its objects", async () => {
  await plane.run('kubectl', ['apply', '--server-side', '-f', KEDA_CRDS]);
  await kubectl('wait --for=condition=Established customresourcedefinitions --all');
  const values = { sandbox: { seccompProfile: 'brood.json' }, autoscaling: { mode: 'keda', scaleDown: true } };
  const { executors } = await install('keda', 'privileged', values);
  const [{ spec }] = await list('keda', 'scaledobjects');
  expect(spec.scaleTargetRef).toMatchObject({ kind: executors.kind, name: executors.metadata.name });
  expect(spec.advanced.horizontalPodAutoscalerConfig.behavior.scaleDown.policies).toHaveLength(1);
});

test.each([
  [{ image: { repository: '' } }, 'image.repository'],
  [{ services: { executor: { replicas: 3 } } }, 'executor'],
  [{ storage: { existingClaim: 'mine' } }, 'storage.mode=shared'],
  [{ autoscaling: { mode: 'keda', maxReplicas: 1 } }, 'autoscaling.maxReplicas'],
])('%j is refused by name', (values, name) =>
  expect(helm(['template', 'brood'], values)).rejects.toMatchObject({ stderr: expect.stringContaining(name) }),
);
