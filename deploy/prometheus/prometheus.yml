rule_files: [rules.yml]

scrape_configs:
  - job_name: shiftwatch
    scrape_interval: 1m
    # Where SHIFTWATCH_TOKEN is set:
    # authorization:
    #   credentials_file: /etc/prometheus/shiftwatch-token
    static_configs:
      - targets: ["127.0.0.1:8750"]
