apiVersion: 1
providers:
  - { name: Optimist, folder: Optimist, type: file, options: { path: /etc/grafana/dashboards } }
