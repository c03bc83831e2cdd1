{{- define "flaregate.rules.operator" -}}
{{ include "flaregate.rules.snapshot" . }}
- apiGroups: [cfgate.io]
  resources:
    {{- include "flaregate.resources" "" | nindent 4 }}
    {{- include "flaregate.resources" "/status" | nindent 4 }}
  verbs: [patch]
# Owner references that block their owner's deletion need this.
- apiGroups: [cfgate.io]
  resources:
    {{- include "flaregate.resources" "/finalizers" | nindent 4 }}
  verbs: [update]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses/status, gateways/status, httproutes/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
# A tunnel is deleted only once its connectors have stopped.
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- define "flaregate.rules.claims" -}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, delete]
{{- end }}

{{- define "flaregate.rules.leaderElection" -}}
# RBAC cannot limit creation to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [cfgate.io]
  verbs: [get, update]
{{- end }}

{{- if .Values.rbac.create }}
{{ include "flaregate.component.role" (dict "root" . "component" "operator" "rules" "flaregate.rules.operator") }}
---
{{ include "flaregate.component.role" (dict "root" . "component" "operator" "rules" "flaregate.rules.claims" "suffix" "claims" "namespace" (include "flaregate.installationNamespace" .)) }}
---
{{ include "flaregate.component.role" (dict "root" . "component" "operator" "rules" "flaregate.rules.leaderElection" "suffix" "leader-election" "namespace" (include "flaregate.namespace" .)) }}
{{- end }}
