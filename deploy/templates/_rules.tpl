{{/*
Fills in generated/rules.yaml from the config. The result must equal what `remediator rules` prints for that config;
tests/install/test_rules.py compares them. Each template here returns JSON or plain text.
*/}}

{{- define "rules.groups" -}}
{{- $config := include "remediator.config" . | fromJson -}}
{{- $shipped := .Files.Get "generated/rules.yaml" | fromYaml -}}
{{- $groups := .Values.compiledRules.groups -}}
{{- if $groups -}}
  {{- range $key := list "telemetry" "alerts" "faults" -}}
    {{- if ne (get $.Values.config $key | default dict | toJson) (get $.Values.compiledRules.source $key | default dict | toJson) -}}
      {{- fail (printf "config.%s has changed since compiledRules was made: run `remediator chart-rules` again" $key) -}}
    {{- end -}}
  {{- end -}}
{{- else -}}
  {{- $groups = (include "rules.tuned" (dict "config" $config "shipped" $shipped) | fromJson).groups -}}
{{- end -}}
{{- $text := dict "groups" $groups | toJson -}}
{{- range $exporter, $default := $shipped.namespaces -}}
  {{- $names := get (($config.telemetry).namespaces | default dict) $exporter | default $default -}}
  {{- $names = kindIs "slice" $names | ternary $names (list $names) | toStrings | uniq -}}
  {{- $text = replace (printf "@@%s namespaces@@" $exporter) (join "|" $names) $text -}}
{{- end -}}
{{- $groups = (fromJson $text).groups -}}
{{- range $group := $groups -}}
  {{- range $rule := $group.rules -}}
    {{- if $rule.alert -}}
      {{- $name := $rule.labels.fault | default "" -}}
      {{- $own := (get $shipped.faults $name | default (get ($config.faults | default dict) $name) | default dict).labels | default list -}}
      {{- range $label, $value := ($config.alerts).labels -}}
        {{- if and $value (not (has $label $own)) (not (hasKey $rule.labels $label)) }}{{ $_ := set $rule.labels $label (toString $value) }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- dict "groups" $groups | toJson -}}
{{- end -}}

{{/* The `telemetry.namespaces` that the release and its values name, where they are not the default ones. */}}
{{- define "rules.namespaces" -}}
{{- $known := dict -}}
{{- with .Release.Namespace }}{{ if ne . "gpu-remediator" }}{{ $_ := set $known "controller" . }}{{ end }}{{ end -}}
{{- with .Values.dcgmExporter.namespace }}{{ if ne . "gpu-operator" }}{{ $_ := set $known "dcgm" . }}{{ end }}{{ end -}}
{{- if ne .Values.monitoring.namespace "monitoring" -}}
  {{- range list "nodeExporter" "kubeStateMetrics" "bmc" }}{{ $_ := set $known . (list $.Values.monitoring.namespace "kube-system") }}{{ end -}}
{{- end -}}
{{- toJson $known -}}
{{- end -}}

{{- define "rules.tuned" -}}
{{- include "rules.refuseStructure" . -}}
{{- $faults := .config.faults | default dict -}}
{{- $selectors := include "rules.selectors" . | fromJson -}}
{{- $text := dict "groups" .shipped.groups | toJson -}}
{{- range $name, $value := merge (include "rules.values" . | fromJson) $selectors.values -}}
  {{- $text = replace (printf "@@%s@@" $name) (toJson $value | trimPrefix "\"" | trimSuffix "\"") $text -}}
{{- end -}}
{{- $result := fromJson $text -}}
{{- range $group := $result.groups -}}
  {{- $rules := list -}}
  {{- range $rule := $group.rules -}}
    {{- $_ := merge $rule.labels $selectors.cluster -}}
    {{- $ladder := list -}}
    {{- with $rule.tunedBy -}}
      {{- $tuning := get $faults . | default dict -}}
      {{- with $tuning.runbookUrl }}{{ $_ := set $rule.annotations "runbook_url" . }}{{ end -}}
      {{- if ne . "xid" -}}
        {{- $ladder = $tuning.ladder | default (get $.shipped.faults .).ladder -}}
        {{- $_ := set $rule.labels "severity" (include "rules.severity" (list $ladder $.shipped)) -}}
        {{- if not (kindIs "invalid" $tuning.for) }}{{ $_ := set $rule "for" (include "rules.duration" $tuning.for) }}{{ end -}}
        {{- if eq ($rule.for | default "") "0s" }}{{ $_ := unset $rule "for" }}{{ end -}}
      {{- end -}}
    {{- end -}}
    {{- if not $rule.labels }}{{ $_ := unset $rule "labels" }}{{ end -}}
    {{- if ne (join "," $ladder) "none" }}{{ $rules = append $rules (omit $rule "tunedBy") }}{{ end -}}
  {{- end -}}
  {{- $_ := set $group "rules" $rules -}}
  {{- $_ := set $group "name" (prepend $selectors.names $group.name | join "-") -}}
{{- end -}}
{{- toJson $result -}}
{{- end -}}

{{- define "rules.needCompiler" -}}
{{- fail (printf "config.%s: %s. Run `remediator chart-rules VALUES > rules-values.yaml`, which checks the config, and add `-f rules-values.yaml`" (first .) (last .)) -}}
{{- end -}}

{{- define "rules.refuseStructure" -}}
{{- $cause := "this changes the structure of the rules" -}}
{{- range $key, $value := .config.telemetry -}}
  {{- if and $value (not (hasKey $.shipped.telemetry $key)) (not (has $key (list "selector" "clusterIsExternal" "jobs" "namespaces" "checkpointMetric"))) -}}
    {{- include "rules.needCompiler" (list (print "telemetry." $key) $cause) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $tuning := .config.faults -}}
  {{- if and (not (kindIs "invalid" $tuning)) (not (hasKey $.shipped.faults $name)) -}}
    {{- include "rules.needCompiler" (list (print "faults." $name) "this is misspelt, or else a single Xid or a fault of your own, which Helm cannot compile") -}}
  {{- end -}}
  {{- range $key, $value := omit ($tuning | default dict) "parameters" "for" "ladder" "runbookUrl" "killsWork" "alwaysAsk" "companion" "avoid" -}}
    {{- if $value }}{{ include "rules.needCompiler" (list (printf "faults.%s.%s" $name $key) $cause) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The text of every placeholder but the selectors'. */}}
{{- define "rules.values" -}}
{{- $faults := .config.faults | default dict -}}
{{- $alerts := .config.alerts | default dict -}}
{{- $values := dict "runbookUrl" ($alerts.runbookUrl | default .shipped.alerts.runbookUrl) -}}
{{- $_ := set $values "eventHold" ($alerts.eventHold | default .shipped.alerts.eventHold | include "rules.duration") -}}
{{- range $key, $default := .shipped.telemetry -}}
  {{- $value := get ($.config.telemetry | default dict) $key | default $default -}}
  {{- if hasSuffix "Label" $key -}}
    {{- $value = regexReplaceAll "([a-z0-9])([A-Z])" (regexReplaceAll "\\W" $value "_") "${1}_${2}" | lower | print "label_" -}}
  {{- end -}}
  {{- $_ := set $values $key $value -}}
{{- end -}}
{{- range $name, $fault := .shipped.faults -}}
  {{- $parameters := deepCopy $fault.parameters -}}
  {{- range $key, $value := (get $faults $name | default dict).parameters -}}
    {{- $at := printf "config.faults.%s.parameters.%s" $name $key -}}
    {{- if not (hasKey $parameters $key) -}}
      {{- fail (printf "%s: unknown parameter; %s has: %s" $at $name (keys $parameters | sortAlpha | join ", " | default "none")) -}}
    {{- end -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $wanted := include "rules.kind" (get $parameters $key) -}}
      {{- if ne (include "rules.kind" $value) $wanted }}{{ fail (printf "%s: must be a %s, like %v" $at $wanted (get $parameters $key)) }}{{ end -}}
      {{- $_ := set $parameters $key $value -}}
    {{- end -}}
  {{- end -}}
  {{- range $key, $value := $parameters -}}
    {{- $at := printf "%s.%s" $name $key -}}
    {{- $kind := include "rules.kind" $value -}}
    {{- if eq $kind "duration" -}}
      {{- $_ := set $values $at (include "rules.duration" $value) -}}
      {{- $_ := set $values (print $at " in seconds") (divf (include "rules.milliseconds" $value) 1000 | printf "%.0f") -}}
    {{- else if eq $kind "text" -}}
      {{- $_ := set $values $at (quote $value) -}}
    {{- else -}}
      {{- $_ := set $values $at (printf (lt (float64 $value) 0.0 | ternary "(%s)" "%s") (toJson $value)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $critical := list -}}
{{- range .shipped.mayBeCritical -}}
  {{- $ladder := (get $faults . | default dict).ladder | default (get $.shipped.faults . | default dict).ladder -}}
  {{- if or (not $ladder) (eq (include "rules.severity" (list $ladder $.shipped)) "critical") }}{{ $critical = append $critical . }}{{ end -}}
{{- end -}}
{{- set $values "critical faults" (include "rules.oneOf" (list "fault" $critical)) | toJson -}}
{{- end -}}

{{/* The cluster's labels, their values in order, and the matchers that each kind of selector gains. */}}
{{- define "rules.selectors" -}}
{{- $telemetry := .config.telemetry | default dict -}}
{{- $written := list -}}
{{- if kindIs "map" $telemetry.selector -}}
  {{- range $label, $value := $telemetry.selector }}{{ if not (kindIs "invalid" $value) }}{{ $written = append $written (printf "%s=%s" $label (quote $value)) }}{{ end }}{{ end -}}
{{- else if $telemetry.selector -}}
  {{- $matcher := "\\w+\\s*(=~|!~|!=|=)\\s*(\"([^\"\\\\]|\\\\.)*\"|'([^'\\\\]|\\\\.)*'|`[^`]*`)" -}}
  {{- if regexReplaceAll $matcher $telemetry.selector "" | trimAll "{}, \n" -}}
    {{- fail "config.telemetry.selector: write label matchers, like cluster=\"prod\", job=~\"dcgm-exporter|node-exporter\"" -}}
  {{- end -}}
  {{- $written = regexFindAll $matcher $telemetry.selector -1 -}}
{{- end -}}
{{- $cluster := dict }}{{ $names := list }}{{ $recorded := list }}{{ $targets := list -}}
{{- range $written -}}
  {{- $label := regexFind "^\\w+" . -}}
  {{- if has $label $.shipped.targetLabels -}}
    {{- $targets = append $targets (regexReplaceAll "^(\\w+)\\s*([=!~]+)\\s*" . "${1}${2}") -}}
  {{- else if regexMatch "^\\w+\\s*=\\s*.[^\\\\{]+.$" . | and (regexMatch "^\\w+\\s*=[^~]" .) -}}
    {{- $value := regexReplaceAll "^\\w+\\s*=\\s*.(.+).$" . "${1}" -}}
    {{- $_ := set $cluster $label $value -}}
    {{- $names = append $names $value -}}
    {{- $recorded = append $recorded (printf "%s=%s" $label (quote $value)) -}}
  {{- else -}}
    {{- include "rules.needCompiler" (list "telemetry.selector" (printf "%s names the cluster, so Helm can take only one plain value for it" $label)) -}}
  {{- end -}}
{{- end -}}
{{- $service := include "rules.clusterIsExternal" $telemetry | empty | ternary $recorded list -}}
{{- $matchers := dict "recorded" $recorded "service" $service "raw" (concat $service $targets) -}}
{{- $values := dict -}}
{{- range $exporter, $default := .shipped.jobs -}}
  {{- $jobs := get ($telemetry.jobs | default dict) $exporter | default $default -}}
  {{- $_ := set $values (print $exporter " jobs") (include "rules.oneOf" (list "job" (kindIs "slice" $jobs | ternary $jobs (list $jobs)))) -}}
{{- end -}}
{{- range $kind, $list := $matchers -}}
  {{- $_ := set $values (print "only " $kind) (empty $list | ternary "" (join ", " $list | printf "{%s}")) -}}
  {{- $_ := set $values (print "and " $kind) (empty $list | ternary "" (join ", " $list | printf ", %s")) -}}
{{- end -}}
{{- dict "cluster" $cluster "names" $names "values" $values | toJson -}}
{{- end -}}

{{/* Not empty if these telemetry settings say so. */}}
{{- define "rules.clusterIsExternal" -}}
{{- if has (get (. | default dict) "clusterIsExternal" | toString | lower) (list "true" "yes" "on" "t" "y" "1") }}yes{{ end -}}
{{- end -}}

{{- define "rules.oneOf" -}}
{{- $choices := last . | toStrings | uniq -}}
{{- if eq (len $choices) 1 -}}
  {{- printf "%s=%s" (first .) (first $choices | quote) -}}
{{- else -}}
  {{- $escaped := list }}{{ range $choices }}{{ $escaped = append $escaped (regexQuoteMeta .) }}{{ end -}}
  {{- printf "%s=~%s" (first .) (join "|" $escaped | quote) -}}
{{- end -}}
{{- end -}}

{{- define "rules.severity" -}}
{{- $level := "warning" -}}
{{- range first . }}{{ if has . (last $).takesNodeOut }}{{ $level = "critical" }}{{ end }}{{ end -}}
{{- $level -}}
{{- end -}}

{{- define "rules.kind" -}}
{{- if kindIs "bool" . }}text{{ else if not (kindIs "string" .) }}number{{ else if regexMatch "^(\\d[\\d.]* ?(ms|[wdhms]) ?)+$" . }}duration{{ else }}text{{ end -}}
{{- end -}}

{{- define "rules.milliseconds" -}}
{{- $units := dict "w" 604800000 "d" 86400000 "h" 3600000 "m" 60000 "s" 1000 "ms" 1 -}}
{{- $total := 0.0 -}}
{{- range regexFindAll "[\\d.]+ ?(ms|[wdhms])" (toString .) -1 -}}
  {{- $total = mulf (regexFind "[\\d.]+" .) (get $units (regexFind "[a-z]+" .)) | addf $total -}}
{{- end -}}
{{- printf "%.0f" $total -}}
{{- end -}}

{{/* 90m or 1.5h as 1h30m, which PromQL reads. */}}
{{- define "rules.duration" -}}
{{- $left := include "rules.milliseconds" . | int64 -}}
{{- if not $left }}0s{{ end -}}
{{- range list (list "d" 86400000) (list "h" 3600000) (list "m" 60000) (list "s" 1000) (list "ms" 1) -}}
  {{- $unit := first . }}{{ with div $left (last .) }}{{ . }}{{ $unit }}{{ end -}}
  {{- $left = mod $left (last .) -}}
{{- end -}}
{{- end -}}
