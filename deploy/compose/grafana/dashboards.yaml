apiVersion: 1
providers:
  - name: schemagate
    type: file
    options:
      path: /etc/dashboards
