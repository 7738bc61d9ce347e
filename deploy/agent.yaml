# The node agent: exports the Xids, SXids and lost GPUs in each GPU node's kernel log. See docs/node.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-remediator-agent
  namespace: gpu-remediator-jobs # Made by `remediator rbac`; the one for privileged pods.
  labels:
    app.kubernetes.io/name: gpu-remediator-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpu-remediator-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9402"
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: agent
          image: gpu-remediator:0.1.0
          command: [remediator]
          args: [agent, --listen, "0.0.0.0:9402", --state-dir, /state]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # The container's own /dev/kmsg and /proc show the host's kernel, so the host's / is not mounted.
            - name: REMEDIATOR_HOST_ROOT
              value: /
            # The agent must never hold a GPU open, or it would block a reset.
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          ports:
            - name: metrics
              containerPort: 9402
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 128Mi
          securityContext:
            privileged: true # Container runtimes let no other container open /dev/kmsg.
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: state
              mountPath: /state
      volumes:
        - name: state
          hostPath:
            path: /var/lib/gpu-remediator/agent
            type: DirectoryOrCreate
