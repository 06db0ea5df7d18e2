{{- if .Values.ingress.enabled }}
{{- $url := required "an ingress needs settings.public_url, such as https://mayfly.example.com" .Values.settings.public_url | urlParse }}
{{- $hosts := dict $url.hostname .Values.ingress.tlsSecret }}
{{- with .Values.settings.preview_domain }}
{{- $_ := set $hosts (printf "*.%s" .) $.Values.ingress.previewTlsSecret }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "mayfly.metadata" (list .) | nindent 2 }}
  annotations: {{- toYaml .Values.ingress.annotations | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if eq $url.scheme "https" }}
  tls:
    {{- range $host, $secret := $hosts }}
    - hosts: [{{ quote $host }}]
      {{- with $secret }}
      secretName: {{ quote . }}
      {{- end }}
    {{- end }}
  {{- end }}
  rules:
    {{- range $host, $_ := $hosts }}
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "mayfly.name" $ }}, port: {name: http}}
    {{- end }}
{{- end }}
