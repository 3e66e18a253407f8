apiVersion: v1
kind: Service
metadata:
  name: {{ include "brood.name" . }}-gateway
  labels:
    {{- include "brood.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
  selector:
    {{- include "brood.selector" . | nindent 4 }}
    app.kubernetes.io/component: gateway
