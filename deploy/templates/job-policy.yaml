{{- $file := include "remediator.generated" (list . "job-policy") | fromYaml -}}
{{- $_ := set $file.binding.spec "validationActions" (list .Values.rbac.jobPolicy) -}}
{{ include "remediator.pin" (list (include "remediator.pins" . | fromJson) $file.policy) }}
---
{{ toYaml $file.binding }}
