{{- $pins := include "remediator.pins" . | fromJson }}
{{- range include "remediator.generated" (list . "access") | splitList "\n---\n" }}
---
{{- $manifest := fromYaml . }}
{{ if eq $manifest.kind "ValidatingAdmissionPolicy" }}{{ include "remediator.pin" (list $pins $manifest) }}{{ else }}{{ . }}{{ end }}
{{- end }}
{{- if or (include "remediator.enforcing" .) .Values.rbac.finishRepairs }}
---
{{ include "remediator.generated" (list . "enforcing") }}
{{- $karpenter := false }}{{ $machinesIn := list }}
{{- range .Values.config.providers }}
  {{- if kindIs "map" .karpenter }}{{ $karpenter = true }}{{ end }}
  {{- with .clusterApi }}{{ if not .kubeconfig }}{{ $machinesIn = append $machinesIn .namespace }}{{ end }}{{ end }}
{{- end }}
{{- if $karpenter }}
---
{{ include "remediator.generated" (list . "karpenter") }}
{{- end }}
{{- range uniq $machinesIn }}
---
{{ include "remediator.generated" (list $ "cluster-api") | replace "@@machines@@" . }}
{{- end }}
{{- end }}
{{- range $role, $subjects := .Values.people }}
{{- if $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpu-remediator-{{ $role }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpu-remediator-{{ $role }}
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
{{- if .Values.rbac.criticalPodsQuota }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: critical-pods
  namespace: gpu-remediator-jobs
spec:
  hard:
    pods: "100k"
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
{{- end }}
