{{- /*
Checks the config, and compiles it into the PrometheusRule and the dashboards. Before a change, so that a bad config stops
it and the rules are there ahead of the controller; and after it, for the objects that it has only just made.
The release owns those objects, so this account can create nothing.

Argo CD takes the weights as waves, and runs the hook once: after those objects and before all else. Any later hook would
wait for the agent to be healthy on every GPU node, also on a dead one.
*/ -}}
{{- $config := include "remediator.config" . | fromJson | toYaml -}}
{{- $own := .Values.controller -}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade,pre-rollback,post-install,post-upgrade,post-rollback" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "argocd.argoproj.io/hook" "Sync" -}}
{{- $first := merge (dict "helm.sh/hook-weight" "-3") $hook | toJson -}}
{{- $args := list "hook" "--config" "/etc/remediator/config/config.yaml" }}{{ $roles := list -}}
{{- if .Values.monitoring.operator -}}
  {{- $args = concat $args (list "--rules-in" .Release.Namespace) -}}
  {{- $roles = append $roles (list "rules" .Release.Namespace "monitoring.coreos.com" "prometheusrules" (list "gpu-remediator")) -}}
{{- end -}}
{{- if .Values.dashboards.enabled -}}
  {{- $namespace := .Values.dashboards.namespace | default .Release.Namespace -}}
  {{- $args = concat $args (list "--dashboards-in" $namespace) -}}
  {{- with .Values.dashboards.datasource }}{{ $args = concat $args (list "--datasource" .) }}{{ end -}}
  {{- $roles = append $roles (list "dashboards" $namespace "" "configmaps" (.Files.Get "generated/names.yaml" | fromYaml).dashboards) -}}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpu-remediator-hook
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ $first }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-remediator-hook
  namespace: {{ quote .Release.Namespace }}
  annotations: {{ $first }}
data:
  config.yaml: | {{- $config | nindent 4 }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpu-remediator-hook-{{ first . }}
  namespace: {{ index . 1 | quote }}
  annotations: {{ $first }}
rules:
  - apiGroups: [{{ index . 2 | quote }}]
    resources: [{{ index . 3 }}]
    resourceNames: {{ last . | toJson }}
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpu-remediator-hook-{{ first . }}
  namespace: {{ index . 1 | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "-2") $hook | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpu-remediator-hook-{{ first . }}}
subjects:
  - {kind: ServiceAccount, name: gpu-remediator-hook, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* `helm template | kubectl apply` knows no hooks, and runs a Job only if its name is new. */}}
  name: gpu-remediator-hook-{{ list .Values .Chart.AppVersion | toJson | sha256sum | trunc 8 }}
  namespace: {{ quote .Release.Namespace }}
  labels: {app.kubernetes.io/name: gpu-remediator-hook}
  annotations: {{ merge (dict "helm.sh/hook-weight" "-1" "helm.sh/hook-output-log-policy" "hook-failed") $hook | toJson }}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 600
  podFailurePolicy:
    rules:
      {{- /* A drain, ours too, may take its pod. That must not use up its tries and fail the release. */}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    metadata:
      {{- /* A mesh's sidecar would keep the Job from ending. */}}
      labels: {{ merge (dict "app.kubernetes.io/name" "gpu-remediator-hook" "sidecar.istio.io/inject" "false") $own.podLabels | toJson }}
      annotations: {{ merge (dict "linkerd.io/inject" "disabled") $own.podAnnotations | toJson }}
    spec:
      restartPolicy: Never
      serviceAccountName: gpu-remediator-hook
      enableServiceLinks: false
      imagePullSecrets: {{ include "remediator.pullSecrets" . }}
      {{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $own $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with ($own.affinity).nodeAffinity }}
      affinity: {{ dict "nodeAffinity" . | toJson }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hook
          image: {{ include "remediator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [remediator]
          args: {{ toJson $args }}
          env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]
          resources: {{- toYaml $own.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/remediator/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: gpu-remediator-hook}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
