apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "feedline.metadata" . | nindent 2 }}
data:
  feedlined.yaml: |
    {{- include "feedline.config" . | nindent 4 }}
