{{- define "feedline.pod" -}}
{{- $onNode := eq .Values.mode "node" -}}
metadata:
  labels:
    {{- include "feedline.selector" . | nindent 4 }}
  annotations:
    checksum/config: {{ include "feedline.config" . | sha256sum }}
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ .Values.metricsPort | quote }}
spec:
  automountServiceAccountToken: false
  # A Service named feedline would otherwise set variables that start with FEEDLINE_.
  enableServiceLinks: false
  {{- if and $onNode .Values.node.gpu .Values.node.runtimeClassName }}
  runtimeClassName: {{ .Values.node.runtimeClassName | quote }}
  {{- end }}
  {{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" "priorityClassName" }}
  {{- with get $.Values $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- $tolerations := .Values.tolerations | default list }}
  {{- if $onNode }}{{ $tolerations = concat $tolerations (.Values.node.gpuTolerations | default list) }}{{ end }}
  {{- with $tolerations }}
  tolerations: {{ toJson . }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: {{ int .Values.user }}
    runAsGroup: {{ int .Values.user }}
    supplementalGroups: {{ toJson .Values.supplementalGroups }}
    seccompProfile: {type: RuntimeDefault}
  {{- if and $onNode .Values.node.prepareSocketFolder }}
  initContainers:
    - name: prepare
      {{- include "feedline.image" . | nindent 6 }}
      command: [chown, "{{ int .Values.user }}", /run/feedline]
      resources: {limits: {cpu: 100m, memory: 32Mi}}
      securityContext:
        runAsNonRoot: false
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL], add: [CHOWN]}
      volumeMounts: [{name: socket, mountPath: /run/feedline}]
  {{- end }}
  containers:
    - name: feedlined
      {{- include "feedline.image" . | nindent 6 }}
      args: [--config, /etc/feedline/feedlined.yaml]
      env:
        # The image's own would go before the file.
        - {name: FEEDLINE_LISTEN, value: ""}
        - {name: NVIDIA_VISIBLE_DEVICES, value: {{ and $onNode .Values.node.gpu | ternary "all" "void" }}}
      ports:
        - {name: metrics, containerPort: {{ int .Values.metricsPort }}}
        {{- if not $onNode }}
        - {name: grpc, containerPort: {{ int .Values.replicas.port }}}
        {{- end }}
      # Status takes the locks that every batch needs, so a daemon that hangs fails this.
      livenessProbe:
        exec: {command: [feedline, status]}
        timeoutSeconds: 10
        periodSeconds: 20
      readinessProbe:
        exec: {command: [feedline, status]}
        timeoutSeconds: 5
        periodSeconds: 5
      resources: {{ toJson .Values.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: socket, mountPath: /run/feedline}
        - {name: cache, mountPath: /var/cache/feedline}
        - {name: config, mountPath: /etc/feedline, readOnly: true}
        {{- range $index, $data := .Values.data }}
        - {name: data-{{ $index }}, mountPath: {{ quote $data.path }}, readOnly: true}
        {{- end }}
  volumes:
    - name: socket
      {{- if $onNode }}
      hostPath:
        path: {{ quote .Values.node.socketFolder }}
        type: {{ .Values.node.prepareSocketFolder | ternary "DirectoryOrCreate" "Directory" }}
      {{- else }}
      emptyDir: {medium: Memory, sizeLimit: 1Mi}
      {{- end }}
    - name: cache
      {{- toYaml (.Values.cacheVolume | default (dict "emptyDir" dict)) | nindent 6 }}
    - name: config
      projected:
        sources:
          - configMap: {name: {{ include "feedline.name" . }}}
          {{- if not $onNode }}
          {{- with .Values.replicas }}
          - secret:
              name: {{ quote .tlsSecret }}
              items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
          {{- with .tokenSecret }}
          - secret: {name: {{ quote . }}, items: [{key: tokens, path: tokens}]}
          {{- end }}
          {{- with .clientCaSecret }}
          - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: client-ca.crt}]}
          {{- end }}
          {{- end }}
          {{- end }}
    {{- range $index, $data := .Values.data }}
    - name: data-{{ $index }}
      {{- required "each entry of `data` needs a volume" $data.volume | toYaml | nindent 6 }}
    {{- end }}
{{- end }}
