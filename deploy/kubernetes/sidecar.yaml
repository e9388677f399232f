# A trainer with a daemon of its own, on one GPU. Two containers that each ask for nvidia.com/gpu get
# two cards, so both name one claim instead. That needs Kubernetes 1.34 and NVIDIA's DRA driver.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: one-gpu}
spec:
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}
---
apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  restartPolicy: Never
  resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
  # With one user in both containers, the daemon need admit no other.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: feedlined
      image: feedline:0.3.0
      restartPolicy: Always  # A sidecar: it starts before the trainer, and stops after it.
      # The memory below covers 1.15 times --memory-limit, 64 MiB, and the CUDA context.
      args: [--data-root, /data, --memory-limit, 4GiB, --gpu-memory-limit, 4GiB]
      startupProbe:
        exec: {command: [feedline, status]}
        periodSeconds: 1
        failureThreshold: 60
      livenessProbe:
        exec: {command: [feedline, status]}
        timeoutSeconds: 10
      resources:
        claims: [{name: gpu}]
        limits: {cpu: "8", memory: 8Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: socket, mountPath: /run/feedline}
        - {name: cache, mountPath: /var/cache/feedline}
        - {name: data, mountPath: /data, readOnly: true}
  containers:
    - name: trainer
      image: trainer  # Yours, with feedline-client[gpu] and examples/.
      command: [python, examples/resnet.py, /data/train, --device, mixed]
      env: [{name: FEEDLINE_ADDRESS, value: "unix:/run/feedline/socket"}]
      resources:
        claims: [{name: gpu}]
        limits: {cpu: "4", memory: 16Gi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts: [{name: socket, mountPath: /run/feedline}]
  volumes:
    - {name: socket, emptyDir: {medium: Memory}}
    - {name: cache, emptyDir: {}}
    - {name: data, persistentVolumeClaim: {claimName: datasets}}
