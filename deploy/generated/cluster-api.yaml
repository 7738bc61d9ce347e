# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-cluster-api
  namespace: '@@machines@@'
rules:
  - apiGroups:
      - cluster.x-k8s.io
    resources:
      - machines
    verbs:
      - get
      - list
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-cluster-api
  namespace: '@@machines@@'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-cluster-api
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: '@@namespace@@'
