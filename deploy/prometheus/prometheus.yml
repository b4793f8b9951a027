# For docker-compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: churnwatch
    dns_sd_configs:
      - { names: [worker], type: A, port: 8080 }
