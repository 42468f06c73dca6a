global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: fftd
    # If the monitor has a token:
    # authorization: {credentials_file: /etc/prometheus/fftd.token}
    static_configs:
      - targets: ["127.0.0.1:9600", "127.0.0.1:9601"]
