{{- $pods := list (list "gateway") (list "completion-announcer") }}
{{- if eq .Values.storage.mode "perPod" }}
{{- $pods = append $pods (list "run-executor" "worktree-provisioner" "placement" "spawn-admission") }}
{{- else }}
{{- $pods = concat $pods (list (list "spawn-admission") (list "run-executor") (list "worktree-provisioner") (list "placement")) }}
{{- end }}

{{- range $services := $pods }}
{{- $service := first $services }}
{{- $name := printf "%s-%s" (include "brood.name" $) $service }}
{{- $isExecutor := eq $service "run-executor" }}
{{- $kind := ternary (include "brood.executorKind" $) "Deployment" $isExecutor }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  labels:
    {{- include "brood.labels" $ | nindent 4 }}
spec:
  {{- if or (not $isExecutor) (eq $.Values.autoscaling.mode "none") }}
  replicas: {{ (get $.Values.services $service).replicas | int }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "brood.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $service }}
  {{- if eq $kind "StatefulSet" }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: volume
      spec:
        {{- include "brood.claimSpec" $.Values.storage | nindent 8 }}
  {{- else }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  {{- end }}
  template:
    {{- include "brood.pod" (dict "root" $ "services" $services) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels:
    {{- include "brood.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  # No pod is ready while Redis is down, which must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "brood.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $service }}
{{- end }}
