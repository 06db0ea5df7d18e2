{{- if .Values.monitoring.enabled }}
{{- range $role := list "dispatcher" "worker" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{- $metadata := include "mayfly.metadata" (list $ $role) | fromYaml }}
metadata: {{- merge $metadata (dict "labels" $.Values.monitoring.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "mayfly.selector" (list $ $role) | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: {{ $.Values.monitoring.interval }}
      {{- if and (eq $role "dispatcher") (eq (include "mayfly.apiScheme" $) "https") }}
      scheme: https
      tlsConfig:
        serverName: {{ (required "to scrape by TLS, name the certificate's host in settings.public_url" $.Values.settings.public_url | urlParse).hostname | quote }}
        {{- with $.Values.monitoring.caKey }}
        ca:
          secret: {name: {{ quote $.Values.filesSecret }}, key: {{ quote . }}}
        {{- end }}
      {{- end }}
      authorization:
        credentials: {name: {{ quote $.Values.secret }}, key: MAYFLY_METRICS_KEY}
      relabelings:
        - {action: replace, targetLabel: job, replacement: mayfly-{{ $role }}}
        - {action: replace, targetLabel: release, replacement: {{ quote $.Release.Name }}}
{{- end }}
{{- end }}
