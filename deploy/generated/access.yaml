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
      - resource.k8s.io
    resources:
      - resourceslices
    verbs:
      - list
      - watch
  - apiGroups:
      - node.k8s.io
    resources:
      - runtimeclasses
    verbs:
      - get
    resourceNames:
      - nvidia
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
kind: Role
metadata:
  name: gpu-remediator-privileged
  namespace: gpu-remediator-jobs
rules:
  - apiGroups:
      - security.openshift.io
    resources:
      - securitycontextconstraints
    verbs:
      - use
    resourceNames:
      - privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-privileged
  namespace: gpu-remediator-jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gpu-remediator-privileged
subjects:
  - kind: ServiceAccount
    name: default
    namespace: gpu-remediator-jobs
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
  name: gpu-remediator-nodes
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
          - nodes
          - nodes/status
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  variables:
    - name: selector
      expression: '[]'
    - name: pauseLabels
      expression: '[]'
    - name: newLabels
      expression: dyn(object).metadata.?labels.orValue({})
    - name: newAnnotations
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: newSpec
      expression: dyn(object).?spec.orValue({})
    - name: newStatus
      expression: dyn(object).?status.orValue({})
    - name: newTaints
      expression: variables.newSpec.?taints.orValue([])
    - name: newConditions
      expression: dyn(object).?status.?conditions.orValue([]).filter(it, it.type != 'GpuRepair')
    - name: newPaused
      expression: string(variables.newAnnotations[?'gpu-remediator.io/changes'].orValue('')).findAll("\"[^\"]+\":\\{\"old\":\"true\",\"ours\":\"false\"\\}")
    - name: oldLabels
      expression: dyn(oldObject).metadata.?labels.orValue({})
    - name: oldAnnotations
      expression: dyn(oldObject).metadata.?annotations.orValue({})
    - name: oldSpec
      expression: dyn(oldObject).?spec.orValue({})
    - name: oldStatus
      expression: dyn(oldObject).?status.orValue({})
    - name: oldTaints
      expression: variables.oldSpec.?taints.orValue([])
    - name: oldConditions
      expression: dyn(oldObject).?status.?conditions.orValue([]).filter(it, it.type != 'GpuRepair')
    - name: oldPaused
      expression: string(variables.oldAnnotations[?'gpu-remediator.io/changes'].orValue('')).findAll("\"[^\"]+\":\\{\"old\":\"true\",\"ours\":\"false\"\\}")
  validations:
    - expression: "(size(variables.selector) > 0 ? variables.selector.all(r, (r[0] in variables.oldLabels && (r[1].contains('Exist') || variables.oldLabels[r[0]] in r[2].split(','))) == (r[1] in ['In', 'Exists'])) : [[\"nvidia.com/gpu.present\",\"In\",\"true\"]].all(r, (r[0] in variables.oldLabels && (r[1].contains('Exist') || variables.oldLabels[r[0]] in r[2].split(','))) == (r[1] in ['In', 'Exists'])) || variables.oldStatus.?capacity.orValue({}).exists(name, [\"nvidia.com/gpu\", \"nvidia.com/mig-\", \"amd.com/gpu\"].exists(prefix, name.startsWith(prefix)) && variables.oldStatus.capacity[name] != '0')) || 'gpu-remediator.io/changes' in variables.oldAnnotations || (variables.oldStatus.?conditions.orValue([]).filter(it, it.type == 'GpuRepair').exists(it, it.status == 'True' || it.?reason.orValue('') in ['LeftCordoned', 'RecordDeleted']) && variables.newStatus.?conditions.orValue([]).filter(it, it.type == 'GpuRepair').all(it, it.status != 'True') && variables.newLabels == variables.oldLabels && variables.newAnnotations == variables.oldAnnotations && variables.newSpec == variables.oldSpec) || (variables.newTaints != variables.oldTaints && variables.newTaints == variables.oldTaints.filter(it, !(it.key == 'gpu-remediator.io/probation' && it.effect == 'PreferNoSchedule')) && (variables.newSpec.filter(key, !(key in variables.oldSpec) || variables.oldSpec[key] != variables.newSpec[key]) + variables.oldSpec.filter(key, !(key in variables.newSpec))).all(key, key == 'taints') && variables.newLabels == variables.oldLabels && variables.newAnnotations == variables.oldAnnotations && variables.newStatus == variables.oldStatus)"
      message: the controller changes only the Nodes that it manages
      reason: Forbidden
    - expression: (variables.newLabels.filter(key, !(key in variables.oldLabels) || variables.oldLabels[key] != variables.newLabels[key]) + variables.oldLabels.filter(key, !(key in variables.newLabels))).all(key, key.startsWith('gpu-remediator.io/') || ([variables.oldLabels[?key].orValue(''), variables.newLabels[?key].orValue('')].all(it, it in ['true', 'false']) && (key in ["nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dra-driver", "nvidia.com/gpu.deploy.dra-validator", "nvidia.com/gpu.deploy.dcgm", "nvidia.com/gpu.deploy.dcgm-exporter", "nvidia.com/gpu.deploy.dcgm-dra", "nvidia.com/gpu.deploy.dcgm-exporter-dra", "nvidia.com/gpu.deploy.gpu-feature-discovery", "nvidia.com/gpu.deploy.client"] + variables.pauseLabels || '"' + key + '":{"old":"true","ours":"false"}' in variables.oldPaused))) && variables.newPaused.all(it, it in variables.oldPaused || it.split('"')[1] in ["nvidia.com/gpu.deploy.device-plugin", "nvidia.com/gpu.deploy.dra-driver", "nvidia.com/gpu.deploy.dra-validator", "nvidia.com/gpu.deploy.dcgm", "nvidia.com/gpu.deploy.dcgm-exporter", "nvidia.com/gpu.deploy.dcgm-dra", "nvidia.com/gpu.deploy.dcgm-exporter-dra", "nvidia.com/gpu.deploy.gpu-feature-discovery", "nvidia.com/gpu.deploy.client"] + variables.pauseLabels)
      message: the controller changes only a Node's gpu-remediator.io labels, and those that a reset pauses
      reason: Forbidden
    - expression: (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"])
      message: the controller changes only a Node's gpu-remediator.io annotations, and those that keep autoscalers off it
      reason: Forbidden
    - expression: "variables.oldTaints.all(it, it in variables.newTaints || it.key in [\"gpu-remediator.io/degraded\", \"node.kubernetes.io/out-of-service\"] || (it.key == 'gpu-remediator.io/probation' && it.effect == 'PreferNoSchedule')) && variables.newTaints.all(it, it in variables.oldTaints || it == dyn({\"key\": dyn(\"gpu-remediator.io/degraded\"), \"effect\": dyn(\"PreferNoSchedule\")}) || (it.key == 'gpu-remediator.io/probation' && it.effect == 'PreferNoSchedule') || (it == dyn({\"key\": dyn(\"node.kubernetes.io/out-of-service\"), \"value\": dyn(\"nodeshutdown\"), \"effect\": dyn(\"NoExecute\")}) && variables.oldTaints.exists(other, other.key == 'node.cloudprovider.kubernetes.io/shutdown')))"
      message: the controller changes only its own taints
      reason: Forbidden
    - expression: (variables.newSpec.filter(key, !(key in variables.oldSpec) || variables.oldSpec[key] != variables.newSpec[key]) + variables.oldSpec.filter(key, !(key in variables.newSpec))).all(key, key in ['unschedulable', 'taints']) && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.metadata.?finalizers == oldObject.metadata.?finalizers
      message: the controller changes only a Node's cordon, taints, labels and annotations
      reason: Forbidden
    - expression: (variables.newStatus.filter(key, !(key in variables.oldStatus) || variables.oldStatus[key] != variables.newStatus[key]) + variables.oldStatus.filter(key, !(key in variables.newStatus))).all(key, key == 'conditions') && variables.newConditions.all(it, it in variables.oldConditions) && variables.oldConditions.all(it, it in variables.newConditions)
      message: the controller changes only a Node's conditions, and of those only GpuRepair
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-nodes
spec:
  policyName: gpu-remediator-nodes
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
          - DELETE
        resources:
          - pods
          - pods/status
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  variables:
    - name: newStatus
      expression: dyn(object).?status.orValue({})
    - name: oldStatus
      expression: dyn(oldObject).?status.orValue({})
    - name: newAnnotations
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: dyn(oldObject).metadata.?annotations.orValue({})
  validations:
    - expression: request.?subResource.orValue('') == 'status' || request.operation != 'UPDATE' || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?status == dyn(oldObject).?status && (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in []))
      message: the controller changes only a Pod's gpu-remediator.io annotations
      reason: Forbidden
    - expression: "!(request.?subResource.orValue('') == 'status') || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?metadata.?annotations == dyn(oldObject).?metadata.?annotations && (variables.newStatus.filter(key, !(key in variables.oldStatus) || variables.oldStatus[key] != variables.newStatus[key]) + variables.oldStatus.filter(key, !(key in variables.newStatus))).all(key, key == 'conditions') && variables.newStatus.?conditions.orValue([]).exists(it, it.type == 'DisruptionTarget' && it.status == 'True' && it.?reason.orValue('') == 'DeletionByGpuRemediator') && variables.newStatus.?conditions.orValue([]).all(it, it in variables.oldStatus.?conditions.orValue([]) || (it.type == 'DisruptionTarget' && it.status == 'True' && it.?reason.orValue('') == 'DeletionByGpuRemediator')) && variables.oldStatus.?conditions.orValue([]).all(it, it in variables.newStatus.?conditions.orValue([]) || it.type == 'DisruptionTarget'))"
      message: the controller changes a Pod's status only to set DisruptionTarget
      reason: Forbidden
    - expression: "!(request.operation == 'DELETE' || request.?subResource.orValue('') == 'status') || has(oldObject.metadata.deletionTimestamp) || (dyn(oldObject).spec.containers + dyn(oldObject).spec.?initContainers.orValue([])).exists(c, c.?resources.?limits.orValue({}).exists(name, name.contains('/'))) || has(dyn(oldObject).spec.resourceClaims) || [\"gpu-fraction\", \"gpu-memory\"].exists(key, key in variables.oldAnnotations)"
      message: the controller deletes only a Pod that has a device or is already terminating, and marks no other for it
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
  name: gpu-remediator-machines
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - cluster.x-k8s.io
        apiVersions:
          - '*'
        operations:
          - UPDATE
          - DELETE
        resources:
          - machines
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  variables:
    - name: clusters
      expression: '[]'
    - name: newAnnotations
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: dyn(oldObject).metadata.?annotations.orValue({})
  validations:
    - expression: request.operation == 'UPDATE' && request.namespace + '/' + dyn(oldObject).spec.clusterName in variables.clusters
      message: the controller changes only the Machines of the clusters that the config names
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?status == dyn(oldObject).?status && (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in ['cluster.x-k8s.io/remediate-machine', 'cluster.x-k8s.io/skip-remediation']))
      message: the controller changes only a Machine's gpu-remediator.io annotations, cluster.x-k8s.io/remediate-machine, cluster.x-k8s.io/skip-remediation
      reason: Forbidden
    - expression: "!(variables.newAnnotations[?'cluster.x-k8s.io/remediate-machine'] != variables.oldAnnotations[?'cluster.x-k8s.io/remediate-machine']) || dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'MachineSet')"
      message: the controller has only a MachineSet's Machines replaced
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-machines
spec:
  policyName: gpu-remediator-machines
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpu-remediator-node-claims
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - karpenter.sh
        apiVersions:
          - '*'
        operations:
          - UPDATE
          - DELETE
        resources:
          - nodeclaims
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:@@namespace@@:gpu-remediator'
  variables:
    - name: selector
      expression: '[]'
    - name: newAnnotations
      expression: dyn(object).metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: dyn(oldObject).metadata.?annotations.orValue({})
  validations:
    - expression: variables.selector.all(r, !(r[0] in dyn(oldObject.metadata.?labels.orValue({}))) || (r[0] in dyn(oldObject.metadata.?labels.orValue({})) && (r[1].contains('Exist') || dyn(oldObject.metadata.?labels.orValue({}))[r[0]] in r[2].split(','))) == (r[1] in ['In', 'Exists']))
      message: the controller changes only the NodeClaims of the nodes that it manages
      reason: Forbidden
    - expression: "!dyn(oldObject).?status.?capacity.hasValue() || dyn(oldObject).?status.?capacity.value().exists(name, name.contains('gpu') && string(dyn(oldObject).?status.?capacity.value()[name]) != '0')"
      message: the controller changes only NodeClaims with GPUs
      reason: Forbidden
    - expression: request.operation != 'UPDATE' || (dyn(object).?spec == dyn(oldObject).?spec && dyn(object).?metadata.?labels == dyn(oldObject).?metadata.?labels && dyn(object).?metadata.?ownerReferences == dyn(oldObject).?metadata.?ownerReferences && dyn(object).?metadata.?finalizers == dyn(oldObject).?metadata.?finalizers && dyn(object).?status == dyn(oldObject).?status && (variables.newAnnotations.filter(key, !(key in variables.oldAnnotations) || variables.oldAnnotations[key] != variables.newAnnotations[key]) + variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))).all(key, key.startsWith('gpu-remediator.io/') || key in []))
      message: the controller changes only a NodeClaim's gpu-remediator.io annotations
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpu-remediator-node-claims
spec:
  policyName: gpu-remediator-node-claims
  validationActions:
    - Deny
