{{- if .Values.webhook.enabled }}
{{- $this := dict "root" . "component" "webhook" }}
{{- $name := include "flaregate.component.name" $this }}
{{- if le (int .Values.terminationGracePeriodSeconds) (int .Values.webhook.shutdownDelaySeconds) }}
{{- fail "terminationGracePeriodSeconds must exceed webhook.shutdownDelaySeconds, or the webhook is killed before it drains" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
spec:
  replicas: {{ int .Values.webhook.replicaCount }}
  # A ready Pod is not in the Service at once. Without this, the first apply after `helm install --wait` can be refused.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "flaregate.component.selector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "flaregate.component.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "flaregate.component.podSpec" $this | nindent 6 }}
      containers:
        - {{ include "flaregate.component.container" $this | indent 10 | trim }}
          args:
            {{- include "flaregate.args" . | nindent 12 }}
            - --bind-address=:{{ int .Values.webhook.port }}
            - --tls-cert-file=/etc/flaregate/tls/tls.crt
            - --tls-key-file=/etc/flaregate/tls/tls.key
            - --policy-file=/etc/flaregate/policies/policies.yaml
            - --missing-grant={{ .Values.webhook.missingGrant }}
            - --shutdown-delay={{ int .Values.webhook.shutdownDelaySeconds }}s
            {{- with .Values.webhook.extraArgs }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            {{- include "flaregate.env" . | nindent 12 }}
          ports:
            - {name: https, containerPort: {{ int .Values.webhook.port }}}
            {{- include "flaregate.ports" . | nindent 12 }}
          resources:
            {{- toYaml .Values.webhook.resources | nindent 12 }}
          {{- /* Whole folders: the kubelet never refreshes a subPath mount, and both are reloaded live. */}}
          volumeMounts:
            - {name: tls, mountPath: /etc/flaregate/tls, readOnly: true}
            - {name: policies, mountPath: /etc/flaregate/policies, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ .Values.webhook.tls.existingSecret | default (printf "%s-tls" $name) | quote }}
        - name: policies
          configMap:
            name: {{ $name }}-policies
{{- end }}
