{{- /*
No role writes a status, which the operator trusts, or a GatewayClassConfig, which can use any Secret in the cluster.
What runs pods or writes to a whole zone is for admin. Kubernetes gives edit what view has, and admin what edit has.
*/}}
{{- if and .Values.rbac.create .Values.rbac.aggregate }}
{{- $roles := fromYaml `
view:
  cfgate.io: [cloudflaretunnels, cloudflarednses, cloudflareaccesspolicies, cloudflareaccessapplications]
  cf.k8s.lex.la: [gatewayclassconfigs, gatewayconfigs, externalbackends]
edit:
  cfgate.io: [cloudflareaccesspolicies, cloudflareaccessapplications]
  cf.k8s.lex.la: [externalbackends]
admin:
  cfgate.io: [cloudflaretunnels, cloudflarednses]
  cf.k8s.lex.la: [gatewayconfigs]
` }}
{{- range $role, $groups := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "flaregate.fullname" $ }}-{{ $role }}
  labels:
    {{- include "flaregate.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- range $group, $resources := omit $groups $.Values.disabledApiGroup }}
  - apiGroups: [{{ $group }}]
    resources: [{{ join ", " $resources }}]
    verbs: [{{ ternary "get, list, watch" "create, update, patch, delete, deletecollection" (eq $role "view") }}]
  {{- end }}
{{- end }}
{{- end }}
