{{- if eq .Values.mode "replicas" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "feedline.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas.count }}
  selector:
    matchLabels:
      {{- include "feedline.selector" . | nindent 6 }}
  template:
    {{- include "feedline.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "feedline.metadata" . | nindent 2 }}
spec:
  # Headless, so that its name gives a client every replica's address.
  clusterIP: None
  selector:
    {{- include "feedline.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ int .Values.replicas.port }}, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "feedline.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "feedline.selector" . | nindent 6 }}
{{- end }}
