{{- define "feedline.name" -}}
{{ contains "feedline" .Release.Name | ternary .Release.Name (printf "%s-feedline" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "feedline.selector" -}}
app.kubernetes.io/name: feedline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "feedline.metadata" -}}
name: {{ include "feedline.name" . }}
labels:
  {{- include "feedline.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "feedline.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "feedline.config" -}}
{{- $roots := list }}
{{- range .Values.data }}{{ $roots = append $roots (required "each entry of `data` needs a path" .path) }}{{ end }}
{{- if not $roots }}{{ fail "`data` must name at least one volume of datasets; see values.yaml" }}{{ end }}
{{- $config := dict "version" 1 "data-root" $roots "metrics" (printf "[::]:%d" (int .Values.metricsPort)) }}
{{- $listen := list "unix:/run/feedline/socket" }}
{{- if eq .Values.mode "node" }}
  {{- $_ := set $config "allow-group" (list (int .Values.node.trainerGroup | toString)) }}
{{- else if eq .Values.mode "replicas" }}
  {{- with .Values.replicas }}
    {{- if not (and .tlsSecret (or .tokenSecret .clientCaSecret)) }}
      {{- fail "replicas need replicas.tlsSecret, and replicas.tokenSecret or replicas.clientCaSecret" }}
    {{- end }}
    {{- $listen = append $listen (printf "[::]:%d" (int .port)) }}
    {{- $_ := set $config "tls-cert" "tls.crt" }}
    {{- $_ := set $config "tls-key" "tls.key" }}
    {{- if .tokenSecret }}{{ $_ := set $config "token-file" "tokens" }}{{ end }}
    {{- if .clientCaSecret }}{{ $_ := set $config "client-ca" "client-ca.crt" }}{{ end }}
  {{- end }}
{{- else }}
  {{- fail "`mode` is node or replicas" }}
{{- end }}
{{- $_ := set $config "listen" $listen }}
{{- with include "feedline.memoryLimit" . }}{{ $_ := set $config "memory-limit" . }}{{ end }}
{{- mustMergeOverwrite $config .Values.settings | toYaml }}
{{- end }}
