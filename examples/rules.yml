groups:
  - name: shop
    rules:
      - alert: CheckoutsDeclined
        expr: sum by (currency) (increase(shop_checkouts_total{result="declined"}[15s])) > 0
        labels: { severity: critical }
        annotations:
          summary: Checkouts in {{ $labels.currency }} are being declined
          description: '{{ $value | printf "%.0f" }} were declined in the last 15 seconds.'
