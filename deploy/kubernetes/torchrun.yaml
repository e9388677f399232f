# Two nodes of four ranks, each fed by its node's daemon: install the chart with mode=node. The daemons
# need not talk, since a rank's batches follow from RANK and WORLD_SIZE alone.
apiVersion: v1
kind: Service
metadata: {name: train}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: train}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      subdomain: train
      restartPolicy: OnFailure
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        supplementalGroups: [6553]  # The chart's node.trainerGroup.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: trainer  # Yours, with feedline-client[gpu], PyTorch and examples/.
          command:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=4
            - --node-rank=$(NODE_RANK)
            - --master-addr=train-0.train
            - examples/torchrun_train.py
            - /data/train
          env:
            - {name: FEEDLINE_ADDRESS, value: "unix:/run/feedline/socket"}
            - name: NODE_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
          resources:
            limits: {cpu: "8", memory: 64Gi}  # The example trains on the CPU. Add nvidia.com/gpu: 4.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The folder, not the socket, which a new daemon replaces.
            - {name: feedline, mountPath: /run/feedline, readOnly: true}
            - {name: nccl, mountPath: /dev/shm}
      volumes:
        - {name: feedline, hostPath: {path: /run/feedline, type: Directory}}
        - {name: nccl, emptyDir: {medium: Memory}}
