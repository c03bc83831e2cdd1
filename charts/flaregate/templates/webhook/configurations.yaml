{{- define "flaregate.webhook.metadata" -}}
{{- $this := dict "root" . "component" "webhook" "clusterScoped" true -}}
{{ include "flaregate.component.metadata" $this }}
{{- if not .Values.webhook.tls.existingSecret }}
annotations:
  cert-manager.io/inject-ca-from: {{ include "flaregate.namespace" . }}/{{ include "flaregate.component.name" $this }}
{{- end }}
{{- end }}

{{- /* Takes "root" and "path". With cert-manager there is no caBundle here, so that an upgrade leaves the injected one. */}}
{{- define "flaregate.webhook.common" -}}
{{- $webhook := .root.Values.webhook }}
{{- $namespace := include "flaregate.namespace" .root }}
{{- $operator := include "flaregate.component.serviceAccountName" (dict "root" .root "component" "operator") -}}
admissionReviewVersions: [v1]
sideEffects: None
matchPolicy: Equivalent
timeoutSeconds: {{ int $webhook.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "flaregate.component.name" (dict "root" .root "component" "webhook") }}
    namespace: {{ $namespace | quote }}
    port: {{ int $webhook.service.port }}
    path: {{ .path }}
  {{- if $webhook.tls.existingSecret }}
  caBundle: {{ required "webhook.tls.existingSecret needs its CA: add --set-file webhook.tls.caBundle=ca.crt" $webhook.tls.caBundle | b64enc }}
  {{- else if $webhook.tls.caBundle }}
  {{- fail "webhook.tls.caBundle goes with webhook.tls.existingSecret: set both, or neither to use cert-manager" }}
  {{- end }}
{{- with $webhook.namespaceSelector }}
namespaceSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
# Neither reconciling nor finishing a deletion may depend on the webhook being up.
matchConditions:
  - name: not-the-operator
    expression: request.userInfo.username != 'system:serviceaccount:{{ $namespace }}:{{ $operator }}'
  - name: not-finishing-a-deletion
    expression: >-
      request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp) || object.?spec != oldObject.?spec
  {{- if include "flaregate.quickstart.enabled" .root }}
  # Helm writes these while the webhook may still be starting. The values' schema checks them, and so does the operator.
  - name: not-installing-the-quickstart
    expression: >-
      !(request.?name.orValue('') in ['cloudflare', 'login']) ||
      !(request.?namespace.orValue('') in ['', '{{ $namespace }}']) ||
      request.operation == 'DELETE' ||
      object.metadata.?labels[?'app.kubernetes.io/component'].orValue('') != 'quickstart' ||
      request.operation == 'UPDATE' && !request.options.?fieldManager.orValue('').startsWith('helm')
  {{- end }}
{{- end }}

{{- if .Values.webhook.enabled }}
{{- if ne .Values.disabledApiGroup "cfgate.io" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "flaregate.webhook.metadata" . | nindent 2 }}
webhooks:
  - name: defaults.flaregate.cfgate.io
    failurePolicy: Fail
    rules:
      - apiGroups: [cfgate.io]
        apiVersions: [v1alpha1]
        operations: [CREATE]
        resources:
          {{- include "flaregate.resources" "" | nindent 10 }}
        scope: Namespaced
    {{- include "flaregate.webhook.common" (dict "root" . "path" "/mutate") | nindent 4 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "flaregate.webhook.metadata" . | nindent 2 }}
webhooks:
  - name: flaregate.cfgate.io
    failurePolicy: Fail
    rules:
      {{- if ne .Values.disabledApiGroup "cfgate.io" }}
      - apiGroups: [cfgate.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources:
          {{- include "flaregate.resources" "" | nindent 10 }}
        scope: Namespaced
      {{- end }}
      {{- if ne .Values.disabledApiGroup "cf.k8s.lex.la" }}
      - apiGroups: [cf.k8s.lex.la]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [gatewayclassconfigs, gatewayconfigs, externalbackends]
        scope: "*"
      {{- end }}
    {{- include "flaregate.webhook.common" (dict "root" . "path" "/validate") | nindent 4 }}
  - name: gateway-api.flaregate.cfgate.io
    failurePolicy: {{ .Values.webhook.gatewayApiFailurePolicy }}
    rules:
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: [v1, v1alpha2, v1alpha3]
        operations: [CREATE, UPDATE]
        resources: [gateways, listenersets, httproutes, grpcroutes, tcproutes, backendtlspolicies]
        scope: Namespaced
    {{- include "flaregate.webhook.common" (dict "root" . "path" "/validate") | nindent 4 }}
  - name: ingress.flaregate.cfgate.io
    # Never Fail: the API server cannot tell whose an Ingress is, and another class's must not depend on us.
    failurePolicy: Ignore
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [ingressclasses, ingresses]
        scope: "*"
    {{- include "flaregate.webhook.common" (dict "root" . "path" "/validate") | nindent 4 }}
  - name: deletion.flaregate.cfgate.io
    # Never Fail: taking the annotation off needs the webhook too, so a broken one would leave no way to delete.
    failurePolicy: Ignore
    rules:
      {{- if ne .Values.disabledApiGroup "cfgate.io" }}
      - apiGroups: [cfgate.io]
        apiVersions: [v1alpha1]
        operations: [DELETE]
        resources:
          {{- include "flaregate.resources" "" | nindent 10 }}
        scope: Namespaced
      {{- end }}
      {{- if ne .Values.disabledApiGroup "cf.k8s.lex.la" }}
      - apiGroups: [cf.k8s.lex.la]
        apiVersions: [v1alpha1]
        operations: [DELETE]
        resources: [gatewayclassconfigs, gatewayconfigs, externalbackends]
        scope: "*"
      {{- end }}
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [ingresses, ingressclasses]
        scope: "*"
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: [v1, v1alpha2, v1alpha3]
        operations: [DELETE]
        resources: [gateways, listenersets, httproutes, grpcroutes, tcproutes]
        scope: Namespaced
    {{- include "flaregate.webhook.common" (dict "root" . "path" "/validate") | nindent 4 }}
      - name: serves-routes-or-is-protected
        expression: >-
          request.kind.kind in ['Gateway', 'IngressClass', 'CloudflareTunnel'] ||
          has(oldObject.metadata.annotations) && 'cfgate.io/deletion-protection' in oldObject.metadata.annotations
{{- end }}
