# A least configuration of Prometheus. The rules need the job to be named heliograph.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: heliograph
    static_configs:
      # Each node's own HTTP port, or its HELIOGRAPH_OPERATOR_LISTEN. Never a load balancer's.
      - targets: ["127.0.0.1:2776", "127.0.0.1:2778"]
