{{/* Not empty if the quickstart is on. */}}
{{- define "flaregate.quickstart.enabled" -}}
{{- with .Values.quickstart }}
{{- if or .domain .accountId .secretName .tunnelName (include "flaregate.quickstart.hasLogin" $) }}true{{ end }}
{{- end }}
{{- end }}

{{- define "flaregate.quickstart.hasLogin" -}}
{{- with (.Values.quickstart).login }}{{ if or .emails .emailDomains }}true{{ end }}{{ end }}
{{- end }}

{{- define "flaregate.quickstart.domain" -}}
{{ .Values.quickstart.domain | lower | trimSuffix "." }}
{{- end }}

{{/* Not empty if Helm itself installs this. Under `helm template` and Argo CD, a lookup finds nothing. */}}
{{- define "flaregate.isInstalledByHelm" -}}
{{- if lookup "v1" "Namespace" "" "default" }}true{{ end }}
{{- end }}

{{/*
Not empty if an uninstall deletes the quickstart's objects. Whoever applies the output of `helm template` would run that
Job at once. And Helm uninstalls a failed --atomic install, which must not cost a tunnel that it only found there.
*/}}
{{- define "flaregate.quickstart.isRemovable" -}}
{{- if and (include "flaregate.quickstart.enabled" .) .Values.rbac.create (include "flaregate.isInstalledByHelm" .) }}
{{- $mayInherit := and .Release.IsInstall (.Capabilities.APIVersions.Has "cfgate.io/v1alpha1/CloudflareTunnel") }}
{{- if not (and $mayInherit (lookup "cfgate.io/v1alpha1" "CloudflareTunnel" (include "flaregate.namespace" .) "cloudflare")) }}true{{ end }}
{{- end }}
{{- end }}

{{/*
The head of an object. Takes "root", "apiVersion" and "kind", and may take "name", "annotations" and "clusterScoped".

Helm cannot create an object together with its CRD. So where the CRD is new, the object is a hook, and carries the marks
by which the next upgrade makes it an ordinary part of the release. Helm must never delete it: a rollback to that first
revision would take the tunnel down, and an uninstall would stop the operator before it had cleaned up.
*/}}
{{- define "flaregate.quickstart.head" -}}
{{- $root := .root }}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") (.annotations | default dict) }}
{{- if and (include "flaregate.isInstalledByHelm" $root) (not ($root.Capabilities.APIVersions.Has (print .apiVersion "/" .kind))) }}
{{- $_ := set $annotations "helm.sh/hook" "post-install,post-upgrade" }}
{{- $_ := set $annotations "meta.helm.sh/release-name" $root.Release.Name }}
{{- $_ := set $annotations "meta.helm.sh/release-namespace" $root.Release.Namespace }}
{{- end -}}
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .name | default "cloudflare" }}
  {{- if not .clusterScoped }}
  namespace: {{ include "flaregate.namespace" $root | quote }}
  {{- end }}
  labels:
    {{- include "flaregate.component.labels" (dict "root" $root "component" "quickstart") | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
{{- end }}
