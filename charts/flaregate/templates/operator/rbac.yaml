{{- define "flaregate.rules.operator" -}}
{{ include "flaregate.rules.snapshot" . }}
{{- if ne .Values.disabledApiGroup "cfgate.io" }}
- apiGroups: [cfgate.io]
  resources:
    {{- include "flaregate.resources" "" | nindent 4 }}
    {{- include "flaregate.resources" "/status" | nindent 4 }}
  verbs: [patch]
# Routes with cfgate.io/access-policies get an application.
- apiGroups: [cfgate.io]
  resources: [cloudflareaccessapplications]
  verbs: [create, update, delete]
# Owner references that block their owner's deletion need this.
- apiGroups: [cfgate.io]
  resources:
    {{- include "flaregate.resources" "/finalizers" | nindent 4 }}
  verbs: [update]
{{- end }}
{{- if ne .Values.disabledApiGroup "cf.k8s.lex.la" }}
- apiGroups: [cf.k8s.lex.la]
  resources: [gatewayclassconfigs/status]
  verbs: [patch]
- apiGroups: [cf.k8s.lex.la]
  resources: [gatewayclassconfigs/finalizers]
  verbs: [update]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways/finalizers]
  verbs: [update]
# A class that is in use gets a finalizer.
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [patch]
# The objects of the shared and the dedicated planes.
- apiGroups: [""]
  resources: [services]
  verbs: [create, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
- apiGroups: [gateway.networking.k8s.io]
  resources:
    - gatewayclasses/status
    - gateways/status
    - listenersets/status
    - httproutes/status
    - grpcroutes/status
    - tcproutes/status
    - backendtlspolicies/status
  verbs: [patch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [patch]
# The proxy's table holds endpoints, and the authorities of BackendTLSPolicies.
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
# Tables are pushed to pods, and a tunnel is deleted only once its connectors have stopped.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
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
