{{/* The parts that the two Deployments share. */}}

{{- define "flaregate.component.podMetadata" -}}
{{- $labels := include "flaregate.component.labels" . | fromYaml -}}
labels:
  {{- merge $labels .root.Values.podLabels | toYaml | nindent 2 }}
{{- with .root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "flaregate.component.podSpec" -}}
{{- $values := .root.Values }}
{{- $selector := dict "matchLabels" (include "flaregate.component.selector" . | fromYaml) -}}
serviceAccountName: {{ include "flaregate.component.serviceAccountName" . }}
enableServiceLinks: false
terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
securityContext:
  {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- with $values.topologySpreadConstraints }}
topologySpreadConstraints:
  {{- range . }}
  - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $selector) | toYaml | indent 4 | trim }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "flaregate.component.container" -}}
name: {{ .component }}
image: {{ include "flaregate.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
command: [/flaregate-{{ .component }}]
securityContext:
  {{- toYaml .root.Values.securityContext | nindent 2 }}
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "flaregate.args" -}}
- --health-probe-bind-address=:{{ int .Values.health.port }}
- --metrics-bind-address=:{{ int .Values.metrics.port }}
- --log-format={{ .Values.log.format }}
- {{ printf "--log-level=%s" .Values.log.level | quote }}
- --installation-namespace={{ include "flaregate.installationNamespace" . }}
- --cluster-domain={{ .Values.controller.clusterDomain }}
- --overload={{ .Values.controller.overload | default "shed" }}
- --max-ingress-rules={{ int .Values.controller.maxIngressRules }}
- --max-configuration-bytes={{ int .Values.controller.maxConfigurationBytes }}
{{- if .Values.controller.allowExternalNameServices }}
- --allow-external-name-services
{{- end }}
{{- range .Values.controller.allowedDestinations }}
- {{ printf "--allow-destination=%s" . | quote }}
{{- end }}
{{- range $value, $flag := dict "ranges" "range" "domains" "domain" "namespaces" "namespace" }}
{{- range get ($.Values.controller.privateNetworks | default dict) $value | default list }}
- {{ printf "--allow-private-%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
- {{ printf "--controller-name=%s" .Values.controller.controllerName | quote }}
{{- with .Values.disabledApiGroup }}
- --disable-api-group={{ . }}
{{- end }}
{{- with .Values.hostnameOwnershipPolicy }}
{{- if .enabled }}
- --hostname-ownership-enforce
- {{ printf "--hostname-ownership-label-key=%s" .labelKey | quote }}
- {{ printf "--hostname-ownership-namespace-selector=%s" .namespaceSelector | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "flaregate.env" -}}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
- name: POD_NAMESPACE
  valueFrom:
    fieldRef: {fieldPath: metadata.namespace}
{{- end }}

{{- define "flaregate.ports" -}}
- {name: health, containerPort: {{ int .Values.health.port }}}
- {name: metrics, containerPort: {{ int .Values.metrics.port }}}
{{- end }}
