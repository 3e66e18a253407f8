apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "brood.name" . }}
  labels:
    {{- include "brood.labels" . | nindent 4 }}
data:
  brood.json5: |
    {{- toPrettyJson .Values.config | nindent 4 }}
