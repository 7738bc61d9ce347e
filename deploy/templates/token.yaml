{{- if not .Values.webhook.existingSecret }}
{{- $token := randAlphaNum 48 | b64enc }}
{{- $rotation := toString .Values.webhook.rotation }}
{{- with lookup "v1" "Secret" .Release.Namespace "gpu-remediator-webhook" }}
  {{- if eq (dig "metadata" "annotations" "gpu-remediator.io/rotation" "" .) $rotation }}{{ $token = dig "data" "token" $token . }}{{ end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: gpu-remediator-webhook
  namespace: {{ quote .Release.Namespace }}
  annotations:
    gpu-remediator.io/rotation: {{ quote $rotation }}
data:
  token: {{ quote $token }}
{{- end }}
