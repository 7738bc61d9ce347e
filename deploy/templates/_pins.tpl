{{/* What the config allows the account, for the fleet and for each pool, as `Pins.of` works it out in Python. */}}
{{- define "remediator.pins" -}}
{{- $config := include "remediator.config" . | fromJson -}}
{{- $file := include "remediator.generated" (list . "job-policy") | fromYaml -}}
{{- $own := list }}{{ $tools := list }}{{ $tuning := list }}{{ $custom := list -}}
{{- $paused := list }}{{ $directories := list }}{{ $buckets := list }}{{ $clusters := list -}}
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
  {{- $paused = (.reset).pauseLabels | default list | concat $paused -}}
  {{- with (.diagnostics).directory }}{{ $directories = append $directories (clean .) }}{{ end -}}
  {{- with ((.diagnostics).s3).url }}{{ $buckets = append $buckets (trim . | trimAll "/") }}{{ end -}}
{{- end -}}
{{- range $config.providers }}{{ with .clusterApi -}}
  {{- if not .kubeconfig }}{{ $clusters = append $clusters (printf "%s/%s" (include "remediator.word" .namespace) (include "remediator.word" .cluster)) }}{{ end -}}
{{- end }}{{ end -}}
{{- $pins := dict "customChecks" (uniq $custom | sortAlpha | join "," | printf "[%s]") -}}
{{- $_ := set $pins "selector" (include "remediator.requirements" ($config.nodes).selector) -}}
{{- range $name, $list := dict "ownImages" $own "toolImages" $tools "tuning" $tuning "pauseLabels" $paused "directories" $directories "buckets" $buckets "clusters" $clusters -}}
  {{- $_ := set $pins $name (compact $list | uniq | sortAlpha | toRawJson) -}}
{{- end -}}
{{- toJson $pins -}}
{{- end -}}

{{/* Fills the pins, the first argument, into a policy's variables. */}}
{{- define "remediator.pin" -}}
{{- range $variable := (last .).spec.variables -}}
  {{- with get (first $) $variable.name }}{{ $_ := set $variable "expression" . }}{{ end -}}
{{- end -}}
{{- toYaml (last .) -}}
{{- end -}}

{{/* A label selector in any of its forms, as a list of [key, operator, values]. */}}
{{- define "remediator.requirements" -}}
{{- $terms := list -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := mergeOverwrite (omit . "matchLabels" "matchExpressions") (.matchLabels | default dict) -}}
    {{- $terms = append $terms (printf "%s=%s" $key (include "remediator.word" $value)) -}}
  {{- end -}}
  {{- range .matchExpressions -}}
    {{- $values := list }}{{ range .values }}{{ $values = append $values (include "remediator.word" .) }}{{ end -}}
    {{- $forms := dict "Exists" .key "DoesNotExist" (print "!" .key) -}}
    {{- $terms = append $terms (get $forms (toString .operator) | default (printf "%s %s (%s)" .key (toString .operator | lower) (join "," $values))) -}}
  {{- end -}}
{{- else if . -}}
  {{- $terms = regexFindAll `[^,(]+(\([^)]*\))?` (toString .) -1 -}}
{{- end -}}
{{- $requirements := list -}}
{{- range $written := $terms -}}
  {{- $term := trim $written }}{{ $operator := "" }}{{ $values := list -}}
  {{- $key := regexFind `[A-Za-z0-9][\w./-]*` $term -}}
  {{- $rest := trimPrefix $key $term | trim -}}
  {{- if eq $term $key }}{{ $operator = "Exists" -}}
  {{- else if regexMatch `^!\s*[A-Za-z0-9][\w./-]*$` $term }}{{ $operator = "DoesNotExist" -}}
  {{- else if regexMatch `^(==|!=|=)\s*[\w.-]*$` $rest -}}
    {{- $operator = hasPrefix "!" $rest | ternary "NotIn" "In" }}{{ $values = list (regexFind `[\w.-]*$` $rest) -}}
  {{- else if and (regexMatch `^(in|notin)\s*\([\w.,\s-]+\)$` $rest) (not (regexMatch `\(.*[\w.-]\s+[\w.-]` $rest)) -}}
    {{- $operator = hasPrefix "notin" $rest | ternary "NotIn" "In" -}}
    {{- range regexFind `\(.*` (regexReplaceAll `\s` $rest " ") | trimAll "()" | splitList "," }}{{ $values = append $values (trim .) }}{{ end -}}
  {{- end -}}
  {{- if not (and $key $operator) -}}
    {{- fail (printf "config.nodes.selector: %q is not a label selector; write key=value, key!=value, key in (a,b) or !key" $term) -}}
  {{- end -}}
  {{- $requirements = append $requirements (list $key $operator (uniq $values | sortAlpha | join ",") | toRawJson) -}}
{{- end -}}
{{- uniq $requirements | sortAlpha | join "," | printf "[%s]" -}}
{{- end -}}
