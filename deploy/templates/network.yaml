{{- if .Values.networkPolicy.enabled }}
{{- $monitoring := dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Values.monitoring.namespace)) }}
{{- /* Egress stays open: the addresses of the API server, BMCs and chat services are not known here. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu-remediator
  namespace: {{ quote .Release.Namespace }}
spec:
  podSelector:
    matchLabels: {{- include "remediator.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- prepend .Values.networkPolicy.from $monitoring | toYaml | nindent 8 }}
      ports:
        - port: 8080
{{- if .Values.agent.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu-remediator-agent
  namespace: gpu-remediator-jobs
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gpu-remediator-agent
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- list $monitoring | toYaml | nindent 8 }}
      ports:
        - port: 9402
{{- end }}
{{- end }}
