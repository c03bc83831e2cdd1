{{- if .Values.metrics.service.enabled }}
{{- range $component := include "flaregate.components" . | splitList " " }}
{{- $this := dict "root" $ "component" $component "suffix" "metrics" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
  {{- with $.Values.metrics.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "flaregate.component.selector" $this | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int $.Values.metrics.service.port }}
      targetPort: metrics
{{- end }}
{{- end }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
{{- if not $.Values.metrics.service.enabled }}
{{- fail "metrics.serviceMonitor finds the Pods through their Services: set metrics.service.enabled=true" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "flaregate.fullname" $ }}
  namespace: {{ .namespace | default (include "flaregate.namespace" $) | quote }}
  labels:
    {{- merge (include "flaregate.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ include "flaregate.namespace" $ | quote }}]
  selector:
    matchLabels:
      {{- include "flaregate.releaseSelector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "flaregate.fullname" $ }}-connectors
  namespace: {{ .namespace | default (include "flaregate.namespace" $) | quote }}
  labels:
    {{- merge (include "flaregate.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/managed-by, operator: In, values: [cfgate, flaregate]}
      - {key: app.kubernetes.io/component, operator: In, values: [tunnel, proxy]}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
    - port: config-api
      interval: {{ .interval }}
{{- end }}
{{- end }}
