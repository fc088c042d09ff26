image:
  repository: optimist # build deploy/Dockerfile, and push it to your own registry
  tag: "" # the chart's appVersion by default
  pullSecrets: [] # such as [{ name: my-registry }]

# The name of a Secret that you create, with OPTIMIST_REDIS_URL and OPTIMIST_ADMIN_KEY,
# and optionally OPTIMIST_APP_KEY and OPTIMIST_READ_KEY.
secret: optimist

# A Secret with a private CA's ca.crt, for TLS to Redis. End the URL with ?ssl_ca_certs=/etc/redis-ca/ca.crt
redisCaSecret: ""

replicas: 2
strategy: RollingUpdate  # Recreate, for an upgrade that changes the stored format
workers: 1 # for each replica: one for each core that it is given
deadlineMs: 250

resources:
  requests: { cpu: "1", memory: 256Mi }
  limits: { memory: 1Gi }

serviceMonitor:
  enabled: false # needs the Prometheus Operator, and OPTIMIST_READ_KEY in the Secret
