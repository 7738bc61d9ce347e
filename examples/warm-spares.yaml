# Warm spares: placeholders hold whole GPU nodes, so that the autoscaler keeps them. A job's replacement pod preempts
# one at once, and a repair does not wait for one. Any other pod of priority 0 can take a spare too.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: warm-spare
# Below every job, yet not below -10, where the Cluster Autoscaler by default stops adding nodes for a pending pod.
value: -10
preemptionPolicy: Never
description: Holds a GPU node until a job needs it.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warm-spare
  namespace: default
spec:
  replicas: 1  # one for each spare node
  selector:
    matchLabels: {app: warm-spare}
  template:
    metadata:
      labels: {app: warm-spare}
    spec:
      priorityClassName: warm-spare
      terminationGracePeriodSeconds: 0  # the job's pod waits for this
      automountServiceAccountToken: false
      # Add your jobs' nodeSelector and tolerations, so that the spares are nodes that they can use.
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: placeholder
          image: registry.example.com/pause:3.10  # any image that sleeps; your jobs' own keeps it pulled
          resources:
            limits: {nvidia.com/gpu: 8}  # all of a node's
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
