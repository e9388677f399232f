{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "feedline.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "feedline.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* A rule with an empty `from` would admit everybody. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: {{ int $.Values.metricsPort }}, protocol: TCP}]
      from: {{ toJson . }}
    {{- end }}
    {{- if eq .Values.mode "replicas" }}
    # The daemon checks the credentials of whoever connects to this port.
    - ports: [{port: {{ int .Values.replicas.port }}, protocol: TCP}]
    {{- end }}
{{- end }}
