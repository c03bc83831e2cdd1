# With domain, accountId and secretName, the release also has a tunnel, DNS, a Gateway, a GatewayClass and an
# IngressClass, all named cloudflare. Any namespace can then publish the domain and its subdomains.
quickstart:
  # An active zone of your account, such as example.com.
  domain: ""
  # The 32 digits after dash.cloudflare.com/ in the dashboard's address.
  accountId: ""
  # A Secret in the release's namespace, with your API token under the key CLOUDFLARE_API_TOKEN.
  secretName: ""
  # The tunnel's name at Cloudflare. Defaults to the domain, with hyphens for dots. Each cluster needs its own.
  tunnelName: ""
  # Who may log in. With either list, the release has the CloudflareAccessPolicy login, which every namespace may use.
  login:
    emails: []
    emailDomains: []

# Replaces the chart's name in labels and object names.
nameOverride: ""
# Replaces the prefix of every object name.
fullnameOverride: ""
# Installs into this namespace instead of the release's.
namespaceOverride: ""

# Installs and upgrades the CRDs. An uninstall keeps them, and so every object of their kinds.
installCRDs: true

# Refuses to install on a cluster without Gateway API or cert-manager. Turn it off if the same release brings them.
checkPrerequisites: true

# Leaves one API, cfgate.io or cf.k8s.lex.la, to another controller: none of its CRDs, roles, webhook rules or
# controllers are installed.
disabledApiGroup: ""

rbac:
  # Creates the roles and bindings of both components.
  create: true
  # Adds our kinds to the built-in roles view, edit and admin, as far as is safe for each.
  aggregate: true

# One image holds the operator, the webhook and the proxy. A released chart names its release's image here.
image:
  repository: localhost/flaregate
  # Defaults to the chart's appVersion.
  tag: ""
  # "sha256:...". Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Operator replicas. One leads, and the others stand by.
replicaCount: 2

# The operator's ServiceAccount. Its writes bypass the webhook.
serviceAccount:
  create: true
  # Defaults to <fullname>-operator.
  name: ""
  annotations: {}

# The operator's resources.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

controller:
  # The DNS suffix of Services, used in the tunnel's origin addresses.
  clusterDomain: cluster.local
  # The existing namespace whose UID identifies this installation at Cloudflare, and which holds its claims.
  # Defaults to the namespace of the Pods. Changing it disowns everything that was published.
  installationNamespace: ""
  # The limit on each Cloudflare API attempt.
  cloudflareRequestTimeoutSeconds: 30
  # The most rules in one tunnel's configuration, the fallback included.
  maxIngressRules: 1000
  # The largest configuration of one tunnel.
  maxConfigurationBytes: 1048576
  # Over a limit: shed leaves out the newest routes of the namespace that takes the most, and close answers 503 for all.
  overload: shed
  # Lets routes name ExternalName Services, through which a tenant can publish any address that a connector reaches.
  allowExternalNameServices: false
  # Private, loopback or link-local ranges that ExternalBackends and ExternalName Services may lead the proxy to.
  allowedDestinations: []
  # Bounds spec.privateNetworks of tunnels, which lets enrolled devices reach whatever the connectors can.
  privateNetworks:
    # With either of these two, every cidr must lie within the ranges, and every hostname within a domain.
    ranges: []
    domains: []
    # The namespaces whose tunnels may have any. Empty means all.
    namespaces: []
  # The controllerName of the GatewayClasses that take a GatewayClassConfig.
  controllerName: cf.k8s.lex.la/tunnel-controller
  # keep-serving, or withdraw to answer 503 on a protected route while its login is changed or cannot be checked.
  accessChanges: keep-serving
  # How often drift at Cloudflare is looked for and repaired. 0s turns it off.
  resyncInterval: 5m
  # How often a tunnel's identity and token are checked as well.
  fullResyncInterval: 30m
  # More arguments for the operator.
  extraArgs: []
  # More environment variables for the operator, such as HTTPS_PROXY.
  extraEnv: []

# The pods that the operator makes for the proxy. Its image and pull Secrets are the ones above.
proxy:
  # The cloudflared of the quickstart's tunnel, and of the shared and the dedicated planes.
  connectorImage: docker.io/cloudflare/cloudflared:2026.8.2
  # Pods in the shared plane of each GatewayClassConfig.
  replicas: 2
  # The proxy's resources in those pods.
  resources:
    requests:
      cpu: 100m
      memory: 32Mi
    limits:
      memory: 512Mi
  # For the pods of the shared and the dedicated planes, what spec.cloudflared takes for a tunnel's: nodeSelector,
  # tolerations, affinity, topologySpreadConstraints, priorityClassName, podLabels, podAnnotations, extraEnv,
  # extraVolumes, extraVolumeMounts, podSecurityContext, securityContext, dnsPolicy, dnsConfig and hostAliases.
  podSettings: {}
  networkPolicy:
    # Closes the pods of the shared and the dedicated planes to all but the operator and monitoring.
    enabled: true
    # The namespaces that may read their metrics, such as "kubernetes.io/metadata.name=monitoring".
    monitoringNamespaceSelector: ""

# Confines the routes of a namespace to the DNS suffix in its label. Tenants must not be able to label namespaces.
hostnameOwnershipPolicy:
  enabled: false
  labelKey: cf.k8s.lex.la/hostname-suffix
  # The namespaces that are confined, such as "tier=tenant". Empty confines all.
  namespaceSelector: ""

webhook:
  # Without the webhook, mistakes are accepted and the operator reports them in status.
  enabled: true
  replicaCount: 2
  serviceAccount:
    create: true
    # Defaults to <fullname>-webhook.
    name: ""
    annotations: {}
  resources:
    requests:
      cpu: 20m
      memory: 32Mi
    limits:
      memory: 256Mi
  # The Pods' TLS port. The API server must be able to reach it.
  port: 9443
  service:
    port: 443
  # How long the API server waits for an answer.
  timeoutSeconds: 10
  # How long a stopping Pod keeps answering, while the Service stops sending it requests.
  shutdownDelaySeconds: 5
  # What a cross-namespace reference with no ReferenceGrant gets: deny or warn.
  missingGrant: deny
  # What happens to Gateway API objects while no webhook Pod answers. Ignore admits them unchecked, `policies`
  # included. Fail refuses them, those of other controllers too. Our own kinds are always refused.
  gatewayApiFailurePolicy: Ignore
  # Limits admission to the namespaces that this label selector matches.
  namespaceSelector: {}
  # Your own rules, in CEL. An expression is true for an acceptable object. Changes take effect with no restart.
  #   - name: two-connectors
  #     kinds: [CloudflareTunnel]
  #     expression: "!has(object.spec.cloudflared) || object.spec.cloudflared.replicas >= 2"
  #     message: run at least two connectors
  #     action: warn  # or refuse
  policies: []
  # More arguments for the webhook.
  extraArgs: []
  tls:
    # A kubernetes.io/tls Secret for <fullname>-webhook.<namespace>.svc. When empty, cert-manager issues one.
    existingSecret: ""
    # The PEM certificate of the CA that signed existingSecret, and required with it.
    caBundle: ""

# The rest applies to both components.

log:
  # text or json.
  format: json
  level: info

health:
  port: 8081

metrics:
  port: 8080
  # One Service for each component.
  service:
    enabled: true
    port: 8080
    annotations: {}
  # Needs the Prometheus Operator's CRDs and metrics.service.
  serviceMonitor:
    enabled: false
    # Defaults to the namespace of the Pods.
    namespace: ""
    interval: 30s
    labels: {}
  # Scrapes cloudflared and the proxy in the pods of every tunnel and plane. Needs the Prometheus Operator's CRDs.
  podMonitor:
    enabled: false
    # Defaults to the namespace of the operator's Pods.
    namespace: ""
    interval: 30s
    labels: {}
  # The alerts of monitoring/alerts.yaml. Needs the Prometheus Operator's CRDs.
  prometheusRule:
    enabled: false
    # Defaults to the namespace of the Pods.
    namespace: ""
    labels: {}
  # monitoring/dashboard.json in a ConfigMap, for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    # Defaults to the namespace of the Pods.
    namespace: ""
    labels:
      grafana_dashboard: "1"
    annotations: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  # Closes every port of the Pods but the webhook's and the metrics port.
  enabled: false
  # The peers that may call the webhook: the API server's addresses. Empty allows any.
  webhookFrom: []
  # The peers that may read metrics. Empty allows any.
  metricsFrom: []
  # Egress rules. Empty leaves egress open. Allow DNS, the API server and, for the operator, Cloudflare's API
  # and port 8081 of the proxy's pods.
  operatorEgress: []
  webhookEgress: []

# Both contexts meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

terminationGracePeriodSeconds: 30
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Each component spreads its own Pods: a constraint with no labelSelector gets the component's.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
