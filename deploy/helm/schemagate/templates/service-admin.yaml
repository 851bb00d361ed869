# Separate from the clients' Service, so that a load balancer never publishes the admin port.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "schemagate.name" . }}-admin
  labels:
    {{- include "schemagate.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  clusterIP: None
  # A draining proxy still has metrics to scrape.
  publishNotReadyAddresses: true
  selector:
    {{- include "schemagate.selector" . | nindent 4 }}
  ports:
    - name: admin
      port: {{ int .Values.admin.port }}
