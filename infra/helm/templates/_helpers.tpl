{{/* Short enough for a service's name and a StatefulSet's revision hash to follow within 63 characters. */}}
{{- define "brood.name" -}}
{{- $name := ternary .Release.Name (printf "%s-brood" .Release.Name) (contains "brood" .Release.Name) -}}
{{- if gt (len $name) 39 -}}
{{ trunc 30 $name | trimSuffix "-" }}-{{ sha256sum $name | trunc 8 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}

{{- define "brood.selector" -}}
app.kubernetes.io/name: brood
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "brood.labels" -}}
{{ include "brood.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "brood.image" -}}
{{ required "image.repository: name the image that you built from infra/Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "brood.gatewayUrl" -}}
http://{{ include "brood.name" . }}-gateway.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end }}

{{- define "brood.executorKind" -}}
{{ ternary "StatefulSet" "Deployment" (eq .Values.storage.mode "perPod") }}
{{- end }}

{{- define "brood.claimSpec" -}}
accessModes: [{{ ternary "ReadWriteOnce" "ReadWriteMany" (eq .mode "perPod") }}]
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ quote .size }}
{{- end }}
