apiVersion: v1
kind: ConfigMap
metadata: {{- include "mayfly.metadata" (list .) | nindent 2 }}
data:
  mayfly.yaml: | {{- include "mayfly.settings" . | nindent 4 }}
