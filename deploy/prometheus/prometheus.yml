global:
  scrape_interval: 15s
rule_files: [alerts.yml]
# One job is one farm: the dashboard counts a job's shared model pool once.
scrape_configs:
  - job_name: shellgames
    static_configs:
      - targets: ["honeypot:9722"]
