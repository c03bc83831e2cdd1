{{- if .Values.webhook.enabled }}
{{- $this := dict "root" . "component" "webhook" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "flaregate.component.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "flaregate.component.selector" $this | nindent 4 }}
  ports:
    - name: https
      port: {{ int .Values.webhook.service.port }}
      targetPort: https
{{- end }}
