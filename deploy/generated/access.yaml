# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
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
  namespace: '@@namespace@@'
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
      - nodechecks
    verbs:
      - get
      - list
      - watch
      - create
      - delete
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs/status
      - nodechecks/status
      - fleetcontrols/status
    verbs:
      - update
  - apiGroups:
      - ''
    resources:
      - nodes
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - replicasets
    verbs:
      - get
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
  - apiGroups:
      - authentication.k8s.io
    resources:
      - tokenreviews
    verbs:
      - create
  - apiGroups:
      - authorization.k8s.io
    resources:
      - subjectaccessreviews
    verbs:
      - create
  - apiGroups:
      - gpu-remediator.io
    resources:
      - fleetcontrols
    verbs:
      - patch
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
    namespace: '@@namespace@@'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-leases
  namespace: '@@namespace@@'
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
  namespace: '@@namespace@@'
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-leases
subjects:
  - kind: ServiceAccount
    name: gpu-remediator
    namespace: '@@namespace@@'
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
      - get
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
    namespace: '@@namespace@@'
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
    namespace: '@@namespace@@'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-viewer
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-approver
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
    verbs:
      - create
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpu-remediator-admin
rules:
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
      - fleetcontrols
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
    resourceNames:
      - gpu-remediator
  - apiGroups:
      - gpu-remediator.io
    resources:
      - noderepairs
      - nodechecks
    verbs:
      - create
      - patch
  - apiGroups:
      - gpu-remediator.io
    resources:
      - fleetcontrols
    verbs:
      - create
      - patch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - patch
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-decisions
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - noderepairs
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
    - name: caller
      expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
    - name: decisions
      expression: 'has(object.spec.decisions) ? object.spec.decisions : []'
    - name: decisionsBefore
      expression: 'oldObject != null && has(oldObject.spec.decisions) ? oldObject.spec.decisions : []'
    - name: findings
      expression: 'has(object.spec.findings) ? object.spec.findings : []'
    - name: findingsBefore
      expression: 'oldObject != null && has(oldObject.spec.findings) ? oldObject.spec.findings : []'
    - name: places
      expression: '[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31].filter(i, i < size(variables.decisions))'
  validations:
    - expression: size(variables.decisions) >= size(variables.decisionsBefore) && variables.places.all(i, i >= size(variables.decisionsBefore) || variables.decisions[i] == variables.decisionsBefore[i])
      message: spec.decisions can only be added to
      reason: Forbidden
    - expression: variables.controller || variables.places.all(i, i < size(variables.decisionsBefore) || variables.decisions[i].by == variables.caller)
      message: a new decision's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"a new decision's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || variables.findings == variables.findingsBefore
      message: only the controller writes spec.findings; ask for a repair with `remediator repair`
      reason: Forbidden
    - expression: variables.controller || oldObject != null || (size(variables.decisions) == 1 && variables.decisions[0].verb in ['request', 'return'])
      message: a person opens a repair with one decision, whose verb is request or return
      reason: Forbidden
    - expression: variables.controller || !has(object.metadata.ownerReferences)
      message: a repair has no owner, because it outlives its node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-decisions
spec:
  policyName: gpu-remediator-decisions
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-orders
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - fleetcontrols
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
    - name: caller
      expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
  validations:
    - expression: variables.controller || !has(object.spec.paused) || (oldObject != null && has(oldObject.spec.paused) && object.spec.paused == oldObject.spec.paused) || object.spec.paused.by == variables.caller
      message: spec.paused's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.paused's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || !has(object.spec.breakerReset) || (oldObject != null && has(oldObject.spec.breakerReset) && object.spec.breakerReset == oldObject.spec.breakerReset) || object.spec.breakerReset.by == variables.caller
      message: spec.breakerReset's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.breakerReset's `by` must be your own user name, \" + variables.caller"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-orders
spec:
  policyName: gpu-remediator-orders
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-checks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodechecks
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
    - name: caller
      expression: "size(request.userInfo.username) <= 253 ? request.userInfo.username : request.userInfo.username.substring(0, 252) + '…'"
  validations:
    - expression: variables.controller || !has(object.spec.again) || (oldObject != null && has(oldObject.spec.again) && object.spec.again == oldObject.spec.again) || object.spec.again.by == variables.caller
      message: spec.again's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.again's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || !has(object.spec.cancel) || (oldObject != null && has(oldObject.spec.cancel) && object.spec.cancel == oldObject.spec.cancel) || object.spec.cancel.by == variables.caller
      message: spec.cancel's `by` must be your own user name
      reason: Forbidden
      messageExpression: "\"spec.cancel's `by` must be your own user name, \" + variables.caller"
    - expression: variables.controller || oldObject != null || object.spec.purpose == 'request'
      message: a person's NodeCheck has the purpose request
      reason: Forbidden
    - expression: variables.controller || oldObject != null || !has(object.spec.repair)
      message: a person's NodeCheck serves no repair
      reason: Forbidden
    - expression: "variables.controller || oldObject != null || object.spec.?because.orValue('') == '' || (object.spec.?because.orValue('') + ': ').startsWith('a request by ' + request.userInfo.username + ': ')"
      message: spec.because must begin with `a request by` and your own user name
      reason: Forbidden
    - expression: variables.controller || oldObject == null || (object.spec.?because == oldObject.spec.?because && object.spec.?repair == oldObject.spec.?repair && object.spec.?gpus == oldObject.spec.?gpus)
      message: only `again` and `cancel` can change
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-checks
spec:
  policyName: gpu-remediator-checks
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-status
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - gpu-remediator.io
        apiVersions:
          - '*'
        operations:
          - CREATE
          - UPDATE
        resources:
          - noderepairs/status
          - nodechecks/status
          - fleetcontrols/status
  variables:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  validations:
    - expression: variables.controller
      message: only the controller writes status
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-status
spec:
  policyName: gpu-remediator-status
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - pods
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  variables:
    - name: new
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: old
      expression: dyn(oldObject).metadata.?annotations.orValue({})
  validations:
    - expression: object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers && variables.new.all(key, key.startsWith('gpu-remediator.io/') || variables.old[?key] == optional.of(variables.new[key])) && variables.old.all(key, key.startsWith('gpu-remediator.io/') || variables.new[?key] == optional.of(variables.old[key]))
      message: the controller changes only a Pod's gpu-remediator.io annotations
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-pods
spec:
  policyName: gpu-remediator-pods
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-node-status
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ''
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - nodes/status
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  variables:
    - name: new
      expression: dyn(object).status
    - name: old
      expression: dyn(oldObject).status
  validations:
    - expression: variables.new.all(key, key == 'conditions' || variables.old[?key] == optional.of(variables.new[key])) && variables.old.all(key, key == 'conditions' || variables.new[?key] == optional.of(variables.old[key]))
      message: the controller changes only a Node's conditions
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-node-status
spec:
  policyName: gpu-remediator-node-status
  validationActions:
    - Deny
