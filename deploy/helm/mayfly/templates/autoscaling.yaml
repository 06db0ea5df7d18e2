{{- if .Values.autoscaling.enabled }}
{{- $values := .Values.autoscaling }}
{{- $ours := printf "namespace=%q,release=%q" .Release.Namespace .Release.Name }}
{{- $queues := $ours }}
{{- with .Values.settings.worker.queues }}
{{- $queues = printf "%s,queue=~%q" $ours (nospace . | regexQuoteMeta | replace "," "|") }}
{{- end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "mayfly.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "mayfly.name" . }}-worker}
  minReplicaCount: {{ $values.minReplicas }}
  maxReplicaCount: {{ $values.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ $values.cooldownSeconds }}
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
  triggers:
    - type: prometheus
      {{- with $values.authentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
      metadata:
        serverAddress: {{ required "autoscaling needs autoscaling.prometheus" $values.prometheus | quote }}
        {{- if $values.authentication }}
        authModes: {{ quote $values.authModes }}
        {{- end }}
        threshold: {{ quote $values.perWorker }}
        # With no figures the workers stay as they are. A fleet with no queue yet counts as 0.
        ignoreNullValues: "false"
        # Every dispatcher reports the whole fleet's queues, and each worker its own sandboxes.
        query: |
          (sum(max by (project, queue) (
            mayfly_queue_running_jobs{ {{- $queues -}} }
            + mayfly_queue_waiting_jobs{ {{- $queues -}} } * (1 - mayfly_queue_paused{ {{- $queues -}} })
          )) or 0 * max(mayfly_workers{ {{- $ours -}} }))
          + (sum(mayfly_live_sandboxes{ {{- $ours -}} }) or vector(0))
{{- end }}
