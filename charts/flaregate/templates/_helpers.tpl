{{/* Templates named flaregate.component.* take (dict "root" $ "component" NAME). */}}

{{- define "flaregate.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for the longest suffix, -operator-metrics, to fit a Service name. */}}
{{- define "flaregate.fullname" -}}
{{- $name := include "flaregate.name" . }}
{{- $default := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- .Values.fullnameOverride | default $default | trunc 46 | trimSuffix "-" }}
{{- end }}

{{- define "flaregate.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "flaregate.installationNamespace" -}}
{{ .Values.controller.installationNamespace | default (include "flaregate.namespace" .) }}
{{- end }}

{{- define "flaregate.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "flaregate.releaseSelector" -}}
app.kubernetes.io/name: {{ include "flaregate.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "flaregate.labels" -}}
{{ include "flaregate.releaseSelector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The installed components, separated by spaces. */}}
{{- define "flaregate.components" -}}
operator{{ if .Values.webhook.enabled }} webhook{{ end }}
{{- end }}

{{- define "flaregate.component.name" -}}
{{ include "flaregate.fullname" .root }}-{{ .component }}
{{- end }}

{{- define "flaregate.component.selector" -}}
{{ include "flaregate.releaseSelector" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "flaregate.component.labels" -}}
{{ include "flaregate.labels" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{/* Also takes "suffix" for the name, "annotations", and "namespace" or "clusterScoped". */}}
{{- define "flaregate.component.metadata" -}}
name: {{ include "flaregate.component.name" . }}{{ with .suffix }}-{{ . }}{{ end }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default (include "flaregate.namespace" .root) | quote }}
{{- end }}
labels:
  {{- include "flaregate.component.labels" . | nindent 2 }}
{{- with .annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "flaregate.component.serviceAccountName" -}}
{{- $chosen := dict "operator" .root.Values.serviceAccount.name "webhook" .root.Values.webhook.serviceAccount.name }}
{{- get $chosen .component | default (include "flaregate.component.name" .) }}
{{- end }}

{{/* A role with "rules", bound to the component. It is a Role if "namespace" is given, and a ClusterRole if not. */}}
{{- define "flaregate.component.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := include "flaregate.component.metadata" (merge (dict "clusterScoped" (empty .namespace)) .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ (fromYaml $metadata).name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "flaregate.component.serviceAccountName" . }}
    namespace: {{ include "flaregate.namespace" .root | quote }}
{{- end }}

{{/* The resources of cfgate.io, as list items, each followed by the given suffix. */}}
{{- define "flaregate.resources" -}}
- cloudflaretunnels{{ . }}
- cloudflarednses{{ . }}
- cloudflareaccesspolicies{{ . }}
- cloudflareaccessapplications{{ . }}
{{- end }}

{{/* What both components watch, so that they judge objects alike. */}}
{{- define "flaregate.rules.snapshot" -}}
{{- if ne .Values.disabledApiGroup "cfgate.io" -}}
- apiGroups: [cfgate.io]
  resources:
    {{- include "flaregate.resources" "" | nindent 4 }}
  verbs: [get, list, watch]
{{- end }}
{{- if ne .Values.disabledApiGroup "cf.k8s.lex.la" }}
- apiGroups: [cf.k8s.lex.la]
  resources: [gatewayclassconfigs, gatewayconfigs, externalbackends]
  verbs: [get, list, watch]
{{- end }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tcproutes, backendtlspolicies, referencegrants]
  verbs: [get, list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses, ingresses]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces, services]
  verbs: [get, list, watch]
- apiGroups: [multicluster.x-k8s.io]
  resources: [serviceimports]
  verbs: [get, list, watch]
# An object that goes with its CRD is told from one that somebody deleted.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames:
    {{- range list "gatewayclasses" "gateways" "listenersets" "httproutes" "grpcroutes" "tcproutes" "backendtlspolicies" "referencegrants" }}
    - {{ . }}.gateway.networking.k8s.io
    {{- end }}
    {{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
    {{- $name := base $path | trimSuffix ".yaml" | splitList "_" }}
    {{- if ne (first $name) $.Values.disabledApiGroup }}
    - {{ last $name }}.{{ first $name }}
    {{- end }}
    {{- end }}
    - serviceimports.multicluster.x-k8s.io
  verbs: [get]
{{- end }}
