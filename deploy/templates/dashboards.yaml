{{- if .Values.dashboards.enabled }}
{{- range $file, $json := .Values.compiledRules.dashboards | default (.Files.Get "generated/dashboards.yaml" | fromYaml) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-remediator-dashboard-{{ trimSuffix ".json" $file }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- toYaml $.Values.dashboards.labels | nindent 4 }}
  annotations: {{- toYaml $.Values.dashboards.annotations | nindent 4 }}
data:
  gpu-remediator-{{ $file }}: {{ toJson $json }}
{{- end }}
{{- end }}
