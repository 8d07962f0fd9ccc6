# Straight to a vendor. This one takes deltas, so the chart adds a volume for the state. First:
#   kubectl create secret generic datadog --from-file=api-key=FILE
export:
  vendor: datadog
  site: datadoghq.eu
  keySecret: { name: datadog, key: api-key }
