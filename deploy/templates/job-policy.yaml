{{- /* Pins the Jobs to what the config names, for the fleet and for each pool, as `Pins.of` does in Python. */ -}}
{{- $config := include "remediator.config" . | fromJson -}}
{{- $file := include "remediator.generated" (list . "job-policy") | fromYaml -}}
{{- $own := list }}{{ $tools := list }}{{ $tuning := list }}{{ $custom := list -}}
{{- range $name, $image := $file.toolImages -}}
  {{- if not (get (($config.checks).images | default dict) $name) }}{{ $tools = append $tools $image }}{{ end -}}
{{- end -}}
{{- range prepend ($config.pools | default list) $config -}}
  {{- $own = append $own (.jobs).image -}}
  {{- $tools = (.checks).images | default dict | values | concat $tools -}}
  {{- range $name, $value := (.checks).ncclEnv -}}
    {{- if not (kindIs "invalid" $value) }}{{ $tuning = append $tuning (printf "%s=%s" $name (include "remediator.word" $value)) }}{{ end -}}
  {{- end -}}
  {{- range (.checks).custom }}{{ with . -}}
    {{- $words := list }}{{ range append .command .image }}{{ $words = append $words (include "remediator.word" .) }}{{ end -}}
    {{- $custom = append $custom (toRawJson $words) -}}
  {{- end }}{{ end -}}
{{- end -}}
{{- $pins := dict "customChecks" (uniq $custom | sortAlpha | join "," | printf "[%s]") -}}
{{- range $name, $list := dict "ownImages" $own "toolImages" $tools "tuning" $tuning -}}
  {{- $_ := set $pins $name (compact $list | uniq | sortAlpha | toRawJson) -}}
{{- end -}}
{{- range $variable := $file.policy.spec.variables -}}
  {{- with get $pins $variable.name }}{{ $_ := set $variable "expression" . }}{{ end -}}
{{- end -}}
{{- $_ := set $file.binding.spec "validationActions" (list .Values.rbac.jobPolicy) -}}
{{ toYaml $file.policy }}
---
{{ toYaml $file.binding }}
