# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-karpenter
rules:
  - apiGroups:
      - karpenter.sh
    resources:
      - nodeclaims
    verbs:
      - get
      - list
      - patch
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-remediator-karpenter
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpu-remediator-karpenter
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: '@@namespace@@'
