{{- define "flaregate.rules.removal" -}}
{{ include "flaregate.rules.snapshot" . }}
- apiGroups: [cfgate.io, gateway.networking.k8s.io, networking.k8s.io]
  resources: [cloudflaretunnels, cloudflarednses, cloudflareaccesspolicies, gateways, gatewayclasses, ingressclasses]
  resourceNames: [cloudflare, login]
  verbs: [delete]
- apiGroups: [cfgate.io]
  resources: [cloudflareaccessapplications]
  verbs: [delete]
{{- end }}

{{- define "flaregate.rules.removalSecret" -}}
# To see that the operator has taken its finalizer off.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ quote .Values.quickstart.secretName }}]
  verbs: [get]
{{- end }}

{{- if include "flaregate.quickstart.isRemovable" . }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $this := dict "root" . "component" "removal" "annotations" $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
---
{{ include "flaregate.component.role" (merge (dict "rules" "flaregate.rules.removal") $this) }}
---
{{ include "flaregate.component.role" (merge (dict "rules" "flaregate.rules.removalSecret" "namespace" (include "flaregate.namespace" .)) $this) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      {{- include "flaregate.component.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "flaregate.component.podSpec" $this | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: removal
          image: {{ include "flaregate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/flaregate-operator]
          args:
            - remove-quickstart
            - --release={{ .Release.Name }}
            {{- include "flaregate.args" . | nindent 12 }}
          env:
            {{- include "flaregate.env" . | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
{{- end }}
