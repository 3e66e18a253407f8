{{- define "brood.scalingBehavior" -}}
{{- $asked := .Values.autoscaling.scaleDown -}}
scaleDown:
  {{- if kindIs "bool" $asked | ternary $asked (eq .Values.storage.mode "shared") }}
  # One at a time, since the others take over its turns.
  policies:
    - { type: Pods, value: 1, periodSeconds: 60 }
  {{- else }}
  selectPolicy: Disabled
  {{- end }}
{{- end }}

{{- $scaling := .Values.autoscaling }}
{{- $name := printf "%s-run-executor" (include "brood.name" .) }}
{{- $least := (get .Values.services "run-executor").replicas | int }}
{{- if and (ne $scaling.mode "none") (or (lt $least 1) (gt $least (int $scaling.maxReplicas))) }}
{{- fail "services.run-executor.replicas: with autoscaling, must be from 1 to autoscaling.maxReplicas" }}
{{- end }}

{{- if eq $scaling.mode "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels:
    {{- include "brood.labels" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: {{ include "brood.executorKind" . }}, name: {{ $name }} }
  minReplicas: {{ $least }}
  maxReplicas: {{ int $scaling.maxReplicas }}
  behavior:
    {{- include "brood.scalingBehavior" . | nindent 4 }}
  metrics:
    - type: External
      external:
        metric:
          name: brood_agenda_load
        target: { type: AverageValue, averageValue: {{ int $scaling.turnsPerReplica | quote }} }
{{- else if eq $scaling.mode "keda" }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  labels:
    {{- include "brood.labels" . | nindent 4 }}
spec:
  secretTargetRef:
    - {{ merge (dict "parameter" "token") .Values.secrets.adminToken | toJson }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels:
    {{- include "brood.labels" . | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: {{ include "brood.executorKind" . }}, name: {{ $name }} }
  minReplicaCount: {{ $least }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      name: {{ $name }}
      behavior:
        {{- include "brood.scalingBehavior" . | nindent 8 }}
  triggers:
    # Every process gives the whole fleet's load, so whichever gateway answers will do.
    - type: metrics-api
      metricType: AverageValue
      authenticationRef: { name: {{ $name }} }
      metadata:
        url: {{ include "brood.gatewayUrl" . }}/metrics
        authMode: bearer
        format: prometheus
        valueLocation: brood_agenda_load{service="run-executor"}
        targetValue: {{ int $scaling.turnsPerReplica | quote }}
{{- end }}
