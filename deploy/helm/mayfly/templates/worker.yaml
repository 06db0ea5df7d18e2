{{- $role := list . "worker" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mayfly.metadata" $role | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  {{- include "mayfly.rollout" $role | nindent 2 }}
    spec:
      {{- include "mayfly.pod" $role | nindent 6 }}
        - name: data
          {{- .Values.worker.dataVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        # Locks, by which a node's workers give each sandbox ids of its own.
        - name: slots
          hostPath: {path: /run/mayfly, type: DirectoryOrCreate}
      terminationGracePeriodSeconds: {{ add (include "mayfly.drainSeconds" .) .Values.worker.savingSeconds }}
      containers:
        - {{- include "mayfly.container" $role | nindent 10 }}
            - {name: data, mountPath: /var/lib/mayfly}
            - {name: slots, mountPath: /run/mayfly}
          env:
            - {name: MAYFLY_WORKER_LISTEN, value: "{{ .Values.listenHost }}:7701"}
            - {name: MAYFLY_WORKER_LIVE_PORT, value: "7702"}
            - name: MAYFLY_WORKER_LIVE_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.worker.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: 7701}
            - {name: live, containerPort: 7702}
          {{- include "mayfly.probes" (dict "scheme" "http" "ready" "/readyz") | nindent 10 }}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
