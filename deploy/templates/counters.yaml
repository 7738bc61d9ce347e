{{- with .Values.dcgmExporter.version }}
{{- $best := "0.0.0" }}
{{- range $path, $_ := $.Files.Glob "dcgm-exporter/counters-*.csv" }}
  {{- $since := base $path | trimPrefix "counters-" | trimSuffix ".csv" }}
  {{- if semverCompare (printf ">%s, <=%s" $best $.Values.dcgmExporter.version) $since }}{{ $best = $since }}{{ end }}
{{- end }}
{{- if eq $best "0.0.0" }}{{ fail (printf "dcgmExporter.version: there is no counters file for an exporter as old as %s" .) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-remediator-dcgm-counters
  namespace: {{ quote $.Values.dcgmExporter.namespace }}
data:
  dcgm-metrics.csv: | {{- $.Files.Get (printf "dcgm-exporter/counters-%s.csv" $best) | trim | nindent 4 }}
{{- end }}
