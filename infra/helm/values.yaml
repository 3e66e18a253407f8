# docs/kubernetes.md explains these.

image:
  # Built from infra/Dockerfile, and pushed to a registry of yours. Required.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Keys of Secrets that you make. The chart holds no secret itself.
secrets:
  redisUrl: { name: brood, key: redis-url }
  databaseUrl: { name: brood, key: database-url }
  adminToken: { name: brood, key: admin-token }

# For every container: provider keys, and the ${VARIABLES} of `config`.
env: []
envFrom: []

# The configuration file, as YAML. It goes into a ConfigMap, so write a secret as "${VARIABLE}".
config: {}

storage:
  # perPod: each executor's pod has a volume of its own, and its own worktree-provisioner, placement and spawn-admission.
  # shared: all pods mount one ReadWriteMany volume.
  mode: perPod
  size: 20Gi
  # Default: the cluster's default class.
  className: ""
  # With `shared`: a claim of yours, in place of the chart's.
  existingClaim: ""
  # They run before the services of each executor's pod, as to clone a repository into $BROOD_WORKSPACE.
  initContainers: []

sandbox:
  # How a pod is allowed to make sandboxes: userNamespace, privileged or none.
  mode: userNamespace
  # With userNamespace: infra/executor-seccomp.json, as a path below the kubelets' seccomp folder. Default: unconfined.
  seccompProfile: ""

# Of run-executor. Its `replicas` is then the least number.
autoscaling:
  # none; keda; or hpa, which needs an adapter that serves brood_agenda_load as an external metric.
  mode: none
  maxReplicas: 10
  # Turns, running and ready, for each executor.
  turnsPerReplica: 100
  # Default: only with shared storage, since a tree waits for the pod that has its folder.
  scaleDown: null

# With perPod storage, spawn-admission, worktree-provisioner and placement have as many replicas as run-executor.
services:
  gateway:
    replicas: 2
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  spawn-admission:
    replicas: 2
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  completion-announcer:
    replicas: 2
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
  run-executor:
    replicas: 2
    # Agents' commands run in this container too.
    resources: { requests: { cpu: "1", memory: 2Gi }, limits: { memory: 4Gi } }
  worktree-provisioner:
    replicas: 1
    # Set-up commands run in this container.
    resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 2Gi } }
  placement:
    replicas: 1
    resources: { requests: { cpu: 50m, memory: 128Mi }, limits: { memory: 1Gi } }

service:
  type: ClusterIP
  port: 7600
  annotations: {}

# For every pod.
pod:
  # One of yours, as for a cloud's workload identity. Its API token is not mounted.
  serviceAccountName: ""
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Mount secrets below /run/secrets, which tools cannot read.
  volumes: []
  volumeMounts: []
