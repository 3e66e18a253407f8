{{/* What every container has, init containers too. Takes `root`, and the `sandbox` mode if it makes sandboxes. */}}
{{- define "brood.container" -}}
{{- $values := .root.Values -}}
image: {{ include "brood.image" .root | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
securityContext:
  readOnlyRootFilesystem: true
  {{- if eq .sandbox "privileged" }}
  privileged: true
  {{- else }}
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  {{- end }}
  {{- if eq .sandbox "userNamespace" }}
  # bubblewrap mounts a fresh /proc and makes namespaces and mounts, which a runtime's defaults forbid.
  procMount: Unmasked
  appArmorProfile:
    type: Unconfined
  seccompProfile:
    {{- with $values.sandbox.seccompProfile }}
    type: Localhost
    localhostProfile: {{ quote . }}
    {{- else }}
    type: Unconfined
    {{- end }}
  {{- end }}
env:
  - { name: BROOD_CONFIG, value: /config/brood.json5 }
  # Folders of their own, since git and Brood want to own them, and a volume's top belongs to root.
  - { name: BROOD_DATA_DIR, value: /volume/data }
  - { name: BROOD_WORKSPACE, value: /volume/workspace }
  - { name: BROOD_URL, value: {{ include "brood.gatewayUrl" .root | quote }} }
  {{- range $variable, $secret := dict "REDIS_URL" "redisUrl" "BROOD_DATABASE_URL" "databaseUrl" "BROOD_TOKEN" "adminToken" }}
  - name: {{ $variable }}
    valueFrom:
      secretKeyRef: {{ get $values.secrets $secret | toJson }}
  {{- end }}
  {{- with $values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
workingDir: /volume
volumeMounts:
  - { name: config, mountPath: /config, readOnly: true }
  - { name: volume, mountPath: /volume }
  - { name: tmp, mountPath: /tmp }
  - { name: home, mountPath: /home/node }
  {{- with $values.pod.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
