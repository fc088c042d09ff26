global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: optimist
    authorization:
      credentials_file: /tmp/read-key
    # One target for each replica behind the name.
    dns_sd_configs:
      - { names: [optimist], type: A, port: 8000 }
