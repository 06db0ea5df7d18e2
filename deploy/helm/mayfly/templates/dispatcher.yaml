{{- $role := list . "dispatcher" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mayfly.metadata" $role | nindent 2 }}
spec:
  replicas: {{ .Values.dispatcher.replicas }}
  {{- include "mayfly.rollout" $role | nindent 2 }}
    spec:
      {{- include "mayfly.pod" $role | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - {{- include "mayfly.container" $role | nindent 10 }}
          env:
            - {name: MAYFLY_LISTEN, value: "{{ .Values.listenHost }}:7700"}
            {{- with .Values.dispatcher.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 7700}
          {{- /* An outage of these would take every dispatcher away, though they can still serve the rest. */}}
          {{- $probes := dict "scheme" (include "mayfly.apiScheme" .) "ready" "/readyz?ignore=kafka,s3" }}
          {{- include "mayfly.probes" $probes | nindent 10 }}
          lifecycle:
            # Requests still arrive until every proxy has heard that the pod is going.
            preStop:
              exec: {command: [sleep, "10"]}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "mayfly.metadata" (list .) | nindent 2 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "mayfly.selector" $role | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
      appProtocol: {{ include "mayfly.apiScheme" . }}
