{{/* Refuses the names in .given that .known lacks. .path leads to both. */}}
{{- define "mayfly.checkNames" -}}
{{- range $name, $value := .given }}
  {{- $path := printf "%s.%s" $.path $name }}
  {{- if not (hasKey $.known $name) }}
    {{- fail (printf "%s is no setting; there are: %s" $path (keys $.known | sortAlpha | join ", ")) }}
  {{- else if kindIs "map" (get $.known $name) }}
    {{- include "mayfly.checkNames" (dict "given" $value "known" (get $.known $name) "path" $path) }}
  {{- else if or (regexMatch "(^|_)(key|password|token)$" $name) (regexMatch "://[^/]*@" (toString $value)) }}
    {{- $variable := trimPrefix "settings." $path | replace "." "_" | upper }}
    {{- fail (printf "%s would be stored in the clear; put it in the Secret, as MAYFLY_%s" $path $variable) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The settings file of both roles. */}}
{{- define "mayfly.settings" -}}
{{- $known := regexReplaceAll "(?m)^( *)#(\\w+:)" (.Files.Get "settings.example.yaml") "$1$2" | fromYaml }}
{{- include "mayfly.checkNames" (dict "given" .Values.settings "known" $known "path" "settings") }}
{{- toYaml .Values.settings }}
{{- end }}

{{/* worker.drain in seconds. No job outlasts a day, other than by its transfers. */}}
{{- define "mayfly.drainSeconds" -}}
{{- $drain := toString .Values.settings.worker.drain | replace "unlimited" "26h" }}
{{- $unit := get (dict "s" 1 "m" 60 "h" 3600 "d" 86400) (regexFind "[a-z]" $drain) }}
{{- mul (regexFind "[0-9]+" $drain | atoi) $unit }}
{{- end }}

{{- define "mayfly.apiScheme" -}}
{{- if dig "tls" "cert_file" "" .Values.settings }}https{{ else }}http{{ end }}
{{- end }}
