{{/* The pod that runs `services`, of which the first names it. Also takes `root`. */}}
{{- define "brood.pod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $name := first .services -}}
{{- $usesFolders := has $name (list "run-executor" "worktree-provisioner" "placement") -}}
{{- $sandbox := ternary $values.sandbox.mode "none" $usesFolders -}}
{{- $isShared := eq $values.storage.mode "shared" -}}
metadata:
  labels:
    {{- include "brood.labels" $root | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
    {{- with $values.pod.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    checksum/config: {{ toJson $values.config | sha256sum | quote }}
    kubectl.kubernetes.io/default-container: {{ $name }}
    {{- with $values.pod.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # A Service named "brood" would otherwise set BROOD_PORT to a URL.
  enableServiceLinks: false
  automountServiceAccountToken: false
  {{- range $field := list "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values.pod $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- if eq $sandbox "userNamespace" }}
  # Kubernetes unmasks /proc only in a user namespace.
  hostUsers: false
  {{- end }}
  # A process may take the executor's drain and 10 s more to stop, and a gateway first sleeps for 5 s.
  terminationGracePeriodSeconds: {{ add (dig "executor" "drainSeconds" 25 $values.config) 20 }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    # Or each start would change the mode of every file in the checkouts.
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "brood.selector" $root | nindent 10 }}
          app.kubernetes.io/component: {{ $name }}
  {{- if or $isShared $usesFolders }}
  initContainers:
    {{- $base := include "brood.container" (dict "root" $root "sandbox" "none") | fromYaml }}
    {{- $_ := set $base "resources" (get $values.services $name).resources }}
    {{- $folders := dict "name" "make-workspace" "args" (list "mkdir" "-p" "/volume/workspace") }}
    {{- range prepend (ternary $values.storage.initContainers list (eq $name "run-executor")) $folders }}
    - {{ merge (deepCopy .) $base | toJson }}
    {{- end }}
  {{- end }}
  containers:
    {{- range $place, $service := .services }}
    {{- $port := add 7600 $place }}
    - name: {{ $service }}
      args: [brood, service, {{ $service }}, --port, {{ quote $port }}]
      {{- include "brood.container" (dict "root" $root "sandbox" (ternary "none" $sandbox (eq $service "spawn-admission"))) | nindent 6 }}
      ports:
        - { name: {{ ternary "http" (printf "http-%d" $place) (eq $place 0) }}, containerPort: {{ $port }} }
      resources: {{ (get $values.services $service).resources | default dict | toJson }}
      # The port opens last, after Redis has answered and stored data has been upgraded.
      startupProbe:
        httpGet: { path: /healthz, port: {{ $port }} }
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 900
      # It does not depend on Redis, whose outage a restart would not mend.
      livenessProbe:
        httpGet: { path: /healthz, port: {{ $port }} }
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 6
      readinessProbe:
        httpGet: { path: /readyz, port: {{ $port }} }
        periodSeconds: 5
        timeoutSeconds: 5
      {{- if eq $service "gateway" }}
      # It takes requests until every node has heard that it is leaving.
      lifecycle:
        preStop:
          sleep: { seconds: 5 }
      {{- end }}
    {{- end }}
  volumes:
    - name: config
      configMap: { name: {{ include "brood.name" $root }} }
    - { name: tmp, emptyDir: {} }
    - { name: home, emptyDir: {} }
    {{- if $isShared }}
    - name: volume
      persistentVolumeClaim: { claimName: {{ $values.storage.existingClaim | default (include "brood.name" $root) | quote }} }
    {{- else if not $usesFolders }}
    - { name: volume, emptyDir: {} }
    {{- end }}
    {{- with $values.pod.volumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
