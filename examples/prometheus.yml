global:
  scrape_interval: 1s
  evaluation_interval: 1s
rule_files: [rules.yml]
scrape_configs:
  - job_name: shop
    static_configs:
      - targets: ["127.0.0.1:18000"]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:19093"]
