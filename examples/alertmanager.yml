route:
  receiver: glovebox
  group_by: [alertname]
  group_wait: 1s
  group_interval: 2s
receivers:
  - name: glovebox
    webhook_configs:
      - url: http://127.0.0.1:8080/hooks/prod
        http_config:
          authorization: { credentials: example-hook-secret }
