{{- if and .Values.storage.existingClaim (ne .Values.storage.mode "shared") }}
{{- fail "storage.existingClaim: goes with storage.mode=shared" }}
{{- end }}
{{- if and (eq .Values.storage.mode "shared") (not .Values.storage.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "brood.name" . }}
  labels:
    {{- include "brood.labels" . | nindent 4 }}
  annotations:
    # It holds agents' work.
    helm.sh/resource-policy: keep
spec:
  {{- include "brood.claimSpec" .Values.storage | nindent 2 }}
{{- end }}
