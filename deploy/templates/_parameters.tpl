{{/* Refuses values that would render without complaint and then do something else. The controller refuses them too. */}}

{{- define "remediator.refuseSlips" -}}
{{- $known := .Files.Get "generated/parameters.yaml" | fromYaml -}}
{{- include "remediator.refuseLoneKeys" (list "config" .Values.config $known.keys) -}}
{{- range $name, $tuning := .Values.config.faults -}}
  {{- $fault := get $known.faults (regexMatch "(?i)^\\s*(xid[ _-]?)?\\d+\\s*$" $name | ternary "xid-N" $name) -}}
  {{- if and $fault $tuning -}}
    {{- $at := print "config.faults." $name -}}
    {{- include "remediator.refuseParameters" (list $at $name $fault (list $tuning)) -}}
    {{- range $index, $override := $tuning.overrides -}}
      {{- include "remediator.refuseParameters" (list (print $at ".overrides." $index) $name $fault (list $tuning $override)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
Helm reads {pool:a} and {48,79: auto} as keys whose value is null, and a template never sees the text. So null unsets
only a key of the config's own, a fault or a parameter, and never an entry that the user names.
*/}}
{{- define "remediator.refuseLoneKeys" -}}
{{- $at := first . }}{{ $inside := index . 1 }}{{ $keys := last . -}}
{{- if or (kindIs "map" $inside) (kindIs "slice" $inside) -}}
  {{- range $key, $value := $inside -}}
    {{- $name := toString $key -}}
    {{- $unsets := or (has $name $keys) (and (eq $at "config.faults") (regexMatch "^((?i)xid )?[\\w-]+$" $name)) (and (hasSuffix ".parameters" $at) (regexMatch "^[A-Za-z_]\\w*$" $name)) -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- include "remediator.refuseLoneKeys" (list (print $at "." $name) $value $keys) -}}
    {{- else if not $unsets -}}
      {{- fail (printf "%s.%s: has no value; give it one or remove it. Inside { }, a colon needs a space after it, and a comma ends a value" $at $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the place in the values, the fault's name, its defaults and ranges, and the tunings to lay over them. */}}
{{- define "remediator.refuseParameters" -}}
{{- $at := print (first .) ".parameters" }}{{ $name := index . 1 }}{{ $fault := index . 2 -}}
{{- $values := deepCopy $fault.defaults -}}
{{- range last . -}}
  {{- range $key, $value := (. | default dict).parameters -}}
    {{- if not (hasKey $values $key) -}}
      {{- fail (printf "%s.%s: unknown parameter; %s has: %s" $at $key $name (keys $values | sortAlpha | join ", " | default "none")) -}}
    {{- end -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $default := get $fault.defaults $key }}{{ $wanted := include "rules.kind" $default -}}
      {{- if ne (include "rules.kind" $value) $wanted }}{{ fail (printf "%s.%s: must be a %s, like %v" $at $key $wanted $default) }}{{ end -}}
      {{- $_ := set $values $key $value -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $amounts := dict -}}
{{- range $key, $value := $values -}}
  {{- $kind := include "rules.kind" $value -}}
  {{- if eq $kind "number" -}}
    {{- $_ := set $amounts $key (float64 $value) -}}
  {{- else if eq $kind "duration" -}}
    {{- $_ := set $amounts $key (divf (include "rules.milliseconds" $value) 1000) -}}
    {{- if lt (get $amounts $key) 1.0 }}{{ fail (printf "%s.%s: a window must be at least 1s, not %s" $at $key $value) }}{{ end -}}
  {{- else if not (toString $value | trim) -}}
    {{- fail (printf "%s.%s: is empty, so it matches nothing" $at $key) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $range := $fault.ranges -}}
  {{- $value := get $amounts $key -}}
  {{- $wrong := and $range.whole (ne $value (floor $value)) -}}
  {{- if hasKey $range "from" }}{{ $wrong = or $wrong (lt $value $range.from) }}{{ end -}}
  {{- if hasKey $range "above" }}{{ $wrong = or $wrong (le $value $range.above) }}{{ end -}}
  {{- if hasKey $range "to" }}{{ $wrong = or $wrong (gt $value $range.to) }}{{ end -}}
  {{- if kindIs "string" $range.below }}{{ $wrong = or $wrong (ge $value (get $amounts $range.below)) -}}
  {{- else if $range.below }}{{ $wrong = or $wrong (ge $value $range.below) }}{{ end -}}
  {{- if $wrong -}}
    {{- fail (printf "%s.%s: must be %s, not %s, or the rule cannot tell faulty from healthy" $at $key $range.text (get $values $key | include "remediator.word")) -}}
  {{- end -}}
{{- end -}}
{{- if eq $name "ib-downtime" -}}
  {{- $patience := mulf 0.000004096 $amounts.ncclIbRetries -}}
  {{- range until (int $amounts.ncclIbTimeout) }}{{ $patience = mulf $patience 2 }}{{ end -}}
  {{- if ge $patience $amounts.window -}}
    {{- fail (printf "%s.window: must be above the %.0fs that ncclIbTimeout and ncclIbRetries let a link be down" $at $patience) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
