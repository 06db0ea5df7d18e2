{{/* Those that take a list are given the chart's context and a role: (list . "worker"). */}}

{{- define "mayfly.name" -}}
{{- $name := contains "mayfly" .Release.Name | ternary .Release.Name (printf "%s-mayfly" .Release.Name) }}
{{- $name | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "mayfly.selector" -}}
app.kubernetes.io/name: mayfly
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- range rest . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{/* An object's name and labels. The role may be left out. */}}
{{- define "mayfly.metadata" -}}
{{- $ := first . -}}
name: {{ prepend (rest .) (include "mayfly.name" $) | join "-" }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "mayfly.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* The part of a Deployment's spec that the roles share, up to its pod's spec. */}}
{{- define "mayfly.rollout" -}}
{{- $ := first . }}
{{- $role := get $.Values (last .) -}}
strategy:
  rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
selector:
  matchLabels: {{- include "mayfly.selector" . | nindent 4 }}
template:
  metadata:
    labels: {{- merge (include "mayfly.selector" . | fromYaml) $role.podLabels | toYaml | nindent 6 }}
    annotations:
      {{- $checksum := dict "checksum/settings" (include "mayfly.settings" $ | sha256sum) }}
      {{- merge $checksum $role.podAnnotations | toYaml | nindent 6 }}
{{- end }}

{{/* The shared part of a pod's spec. It ends within the list of volumes. */}}
{{- define "mayfly.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
# Their variables would begin with MAYFLY_, as settings do.
enableServiceLinks: false
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{ pick (get $.Values (last .)) "nodeSelector" "tolerations" "affinity" "priorityClassName" | toYaml }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "mayfly.selector" . | nindent 8 }}
volumes:
  - name: settings
    configMap: {name: {{ include "mayfly.name" $ }}}
  - name: tmp
    emptyDir: {}
  {{- with $.Values.filesSecret }}
  - name: files
    secret: {secretName: {{ quote . }}}
  {{- end }}
{{- end }}

{{/* The shared part of a container. It ends within the list of mounts. */}}
{{- define "mayfly.container" -}}
{{- $ := first . }}
{{- $image := $.Values.image -}}
name: {{ last . }}
image: {{ printf "%s/mayfly-%s:%s" $image.registry (last .) ($image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
args: [{{ last . }}, --config, /etc/mayfly/settings/mayfly.yaml]
envFrom:
  - secretRef: {name: {{ quote $.Values.secret }}}
resources: {{- (get $.Values (last .)).resources | toYaml | nindent 2 }}
volumeMounts:
  - {name: settings, mountPath: /etc/mayfly/settings, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if $.Values.filesSecret }}
  - {name: files, mountPath: /etc/mayfly/files, readOnly: true}
  {{- end }}
{{- end }}

{{/* Takes .scheme, and the path for readiness as .ready. */}}
{{- define "mayfly.probes" -}}
startupProbe:
  httpGet: {port: http, scheme: {{ upper .scheme }}, path: /healthz}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {port: http, scheme: {{ upper .scheme }}, path: /healthz}
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {port: http, scheme: {{ upper .scheme }}, path: {{ quote .ready }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
