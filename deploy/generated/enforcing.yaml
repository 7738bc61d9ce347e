# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-enforce
rules:
  - apiGroups:
      - ''
    resources:
      - nodes
      - nodes/status
    verbs:
      - patch
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - patch
      - delete
  - apiGroups:
      - ''
    resources:
      - pods/status
    verbs:
      - patch
  - apiGroups:
      - ''
    resources:
      - pods/eviction
      - events
    verbs:
      - create
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - get
  - apiGroups:
      - apps
    resources:
      - replicasets
    verbs:
      - get
  - apiGroups:
      - jobset.x-k8s.io
    resources:
      - jobsets
    verbs:
      - get
  - apiGroups:
      - trainer.kubeflow.org
    resources:
      - trainjobs
    verbs:
      - get
  - apiGroups:
      - kubeflow.org
    resources:
      - pytorchjobs
      - mpijobs
    verbs:
      - get
  - apiGroups:
      - ray.io
    resources:
      - rayclusters
      - rayjobs
    verbs:
      - get
  - apiGroups:
      - batch.volcano.sh
    resources:
      - jobs
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-remediator-enforce
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpu-remediator-enforce
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: '@@namespace@@'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-enforce
  namespace: gpu-remediator-jobs
rules:
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - create
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-enforce
  namespace: gpu-remediator-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-enforce
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: '@@namespace@@'
---
apiVersion: v1
kind: Service
metadata:
  name: checks
  namespace: gpu-remediator-jobs
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    gpu-remediator.io/group: member
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpu-remediator-check
description: Checks on idle nodes, which any real work preempts.
value: -1000
preemptionPolicy: Never
