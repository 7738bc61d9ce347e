apiVersion: v1
kind: Namespace
metadata:
  name: gpu-remediator
---
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-remediator-jobs
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpu-remediator
  namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - gpu-remediator.io
    resources:
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
      - create
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs/status
      - fleetcontrols/status
    verbs:
      - update
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
      - patch
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
      - patch
      - delete
  - apiGroups:
      - ''
    resources:
      - pods/eviction
    verbs:
      - create
  - apiGroups:
      - apps
    resources:
      - replicasets
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-remediator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpu-remediator
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-leases
  namespace: gpu-remediator
rules:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
      - create
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-leases
  namespace: gpu-remediator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-leases
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-jobs
  namespace: gpu-remediator-jobs
rules:
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - get
      - list
      - watch
      - create
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-jobs
  namespace: gpu-remediator-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-jobs
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-events
  namespace: default
rules:
  - apiGroups:
      - ''
    resources:
      - events
    verbs:
      - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-events
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-events
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: gpu-remediator
