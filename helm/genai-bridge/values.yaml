image:
  # Required. No image is published: build the Dockerfile and push it to your registry.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of existing Secrets.
  pullSecrets: []

# single: one bridge. allocator: several, behind an OpenTelemetry Target Allocator. perNode: one on each node.
# A release cannot change its mode, because the old and the new bridges would count the same pods.
mode: single

discovery:
  # Default: the release's namespace. Each gets a Role to list and watch pods.
  namespaces: []
  # Every namespace, with a ClusterRole.
  clusterWide: false
  # A label selector, as for `kubectl get -l`.
  selector: ""
  # Pod labels to export as k8s.pod.label.KEY.
  podLabels: []

# Takes OTLP from a Collector that does the scraping, at the Service RELEASE-receiver on port 4319.
receiver:
  enabled: false
  # Whether to discover and scrape pods as well. A pod that the Collector scrapes too would count twice.
  alsoScrape: false
  # The token that senders must give, in an existing Secret: { name: bridge, key: token }.
  tokenSecret: {}
  # The name of an existing kubernetes.io/tls Secret.
  tlsSecret: ""

export:
  # Such as http://otel-collector.monitoring:4317.
  endpoint: ""
  # grpc, http/protobuf or http/json. Default: the vendor's, else grpc.
  protocol: ""
  # cumulative or delta. Default: the vendor's, else cumulative.
  temporality: ""
  # A preset, such as datadog, and the part of its address that depends on the account.
  vendor: ""
  site: ""
  # The vendor's key, in an existing Secret: { name: datadog, key: api-key }.
  keySecret: {}
  # Headers from existing Secrets: { authorization: { name: otlp, key: token, prefix: "Bearer " } }.
  headerSecrets: {}

# More of the bridge's configuration file: interval, scrape, passthrough, approximations, defaults, and export's
# limits and tls. Running bridges load a change without a restart.
config: {}

# Mapping files by name, as text: --set-file 'mappings.mine\.yaml=mine.yaml'.
mappings: {}

# Existing Secrets to mount at /etc/genai-bridge-secrets/NAME, for the files that `config` names.
secrets: []

# Used under delta temporality only.
state:
  # false: an emptyDir, so a replaced pod starts from new baselines. perNode always has an emptyDir.
  persistent: true
  size: 1Gi
  storageClassName: ""

allocator:
  # The number of bridges.
  bridges: 3
  # How long a pod that moves stays with its old bridge, and its new one waits.
  handover: 30s
  image: ghcr.io/open-telemetry/opentelemetry-operator/target-allocator:0.165.0
  # Not measured: it grows with the number of pods that the allocator watches.
  resources:
    requests: { cpu: 50m, memory: 128Mi }

# For 500 engines on one bridge; docs/performance.md has the sizing rule.
resources:
  requests: { cpu: 50m, memory: 96Mi }
  limits: { memory: 512Mi }

# Of the status page, the probes and the bridge's own metrics. Write "[::]" in an IPv6 cluster.
listenAddress: 0.0.0.0

networkPolicy:
  enabled: false
  # Peers that may read the status page and own metrics, and send to the receiver. Probes and port-forwarding need none.
  ingressFrom: []
  # Egress rules. Empty leaves egress open; otherwise allow DNS, the API server, the engines and the destination.
  egress: []

# For the bridge's own metrics. Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }
  annotations: {}

# A PrometheusRule with the alerts.
alerts:
  enabled: false
  labels: {}
  # firstTokenP95Seconds, queueGrowthRequests, kvCacheUtilization, errorRatio, tokenSpendFactor.
  thresholds: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

fullnameOverride: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
