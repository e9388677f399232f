{{- if eq .Values.mode "node" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "feedline.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "feedline.selector" . | nindent 6 }}
  # No surge: only one daemon can hold a node's socket.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    {{- include "feedline.pod" . | nindent 4 }}
{{- end }}
