kind: CloudflareTunnel
cases:
  - name: the template
    expect: admitted
  - name: an account by name, and a Service as the fallback
    expect: admitted
    patch:
      spec:
        cloudflare: {accountId: null, accountName: Example}
        fallbackTarget: http://web.default.svc.cluster.local:8080
  - name: a Secret whose grant exists
    expect: admitted
    patch:
      spec:
        cloudflare: {secretRef: {namespace: granted}}
  - name: no account
    expect: refused
    patch:
      spec:
        cloudflare: {accountId: null}
  - name: h2c with HTTP/2
    expect: refused
    patch:
      spec:
        originDefaults: {h2cOrigin: true, http2Origin: true}
  - name: a fallback with no scheme
    expect: refused
    patch:
      spec:
        fallbackTarget: web:8080
  - name: a fallback with a path
    expect: refused
    patch:
      spec:
        fallbackTarget: http://web/404.html
  - name: a fallback status that is none
    expect: refused
    patch:
      spec:
        fallbackTarget: http_status:4040
  - name: a Secret that the grant does not name
    expect: refused
    patch:
      spec:
        cloudflare: {secretRef: {name: other, namespace: granted}}
  - name: fallback credentials in another namespace
    expect: refused
    patch:
      spec:
        fallbackCredentialsRef: {name: spare, namespace: vault}
  - name: a reference that no object can answer
    expect: refused
    patch:
      spec:
        cloudflare: {secretRef: {name: My Secret}}
  - name: connector settings that no Deployment takes
    expect: refused
    patch:
      spec:
        cloudflared:
          nodeSelector: {"bad key": x}
          resources: {requests: {cpu: "2"}, limits: {cpu: 500m, memory: 256MB}}
  - name: annotations with values that they do not take
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: retain
          cfgate.io/adopt-existing: "yes"
  - name: h2c on the stock image
    expect: warned
    patch:
      spec:
        cloudflared: {image: "cloudflare/cloudflared:2026.9.3"}
        originDefaults: {h2cOrigin: true}
  - name: a fallback that dials anywhere
    expect: warned
    patch:
      spec:
        fallbackTarget: socks-proxy
  - name: a second object for one tunnel
    expect: warned
    patch:
      spec:
        tunnel: {name: t}
  - name: an account id of an unusual form
    expect: warned
    patch:
      spec:
        cloudflare: {accountId: abc123def456}
  - name: a renamed tunnel
    update: stock
    expect: warned
    patch:
      spec:
        tunnel: {name: renamed}
  - name: a name that the schema rules out
    expect: refused
    patch:
      spec:
        tunnel: {name: My_Tunnel}
        cloudflared: {replicas: 11}
  - name: an annotation that is not a string
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/adopt-existing: true
  - name: settings that no pod can have
    expect: refused
    patch:
      spec:
        originDefaults: {caPoolSecretRef: {name: My_CA, key: a b}}
        cloudflared:
          image: "cloudflare/cloudflared: 2026.9.3"
          priorityClassName: High
          resources: {limits: {memroy: 1Gi}}
          tolerations:
            - {key: a, operator: exists, effect: Noschedule}
            - {key: a, operator: Exists, value: b, tolerationSeconds: 5}
            - {value: b}
          topologySpreadConstraints: [{maxSkew: 0, topologyKey: zone, whenUnsatisfiable: Never}]
  - name: settings that a pod can have
    expect: admitted
    patch:
      spec:
        originDefaults: {caPoolSecretRef: {name: origin-ca, key: CA_bundle.pem}}
        cloudflared:
          priorityClassName: system-cluster-critical
          resources: {limits: {ephemeral-storage: 1Gi, hugepages-2Mi: 2Mi, example.com/nic: "1", memory: 1Gi}}
          tolerations: [{operator: Exists}, {key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]
          topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
  - name: a connect timeout of zero
    expect: warned
    patch:
      spec:
        originDefaults: {connectTimeout: 0s}
  - name: switching off a proxy that a route needs
    update: proxied
    expect: warned
    patch:
      spec: {proxy: {enabled: false}}
  - name: a fallback that only cloudflared has, with the proxy
    expect: refused
    patch:
      spec: {proxy: {enabled: true}, fallbackTarget: hello_world}
  - name: hello_world with h2c
    expect: refused
    patch:
      spec: {fallbackTarget: hello_world, originDefaults: {h2cOrigin: true}}
  - name: hello_world with HTTP/2
    expect: refused
    patch:
      spec: {fallbackTarget: hello_world, originDefaults: {http2Origin: true}}
  - name: a fallback status that ends no response
    expect: refused
    patch:
      spec: {fallbackTarget: "http_status:100"}
  - name: an argument that undoes the proxy's protocol
    expect: refused
    patch:
      spec: {proxy: {}, cloudflared: {extraArgs: [--protocol=quic]}}
  - name: an id with consent, and no name
    expect: admitted
    patch:
      metadata: {annotations: {cfgate.io/adopt-existing: "true"}}
      spec:
        tunnel: {name: null, id: 0f0f0f0f-0000-4000-8000-00000000000f}
  - name: an id without consent
    expect: warned
    patch:
      spec:
        tunnel: {id: 0f0f0f0f-0000-4000-8000-00000000000f}
  - name: neither a name nor an id
    expect: refused
    patch:
      spec:
        tunnel: {name: null}
  - name: misspelt switches
    expect: refused
    patch:
      metadata: {annotations: {cfgate.io/paused: ture, cfgate.io/deletion-protection: always}}
  - name: pod settings that lead out of the pod
    expect: refused
    patch:
      spec:
        cloudflared:
          extraEnv: [{name: TUNNEL_TOKEN, value: mine}]
          extraVolumes: [{name: api, secret: {secretName: cloudflare}}]
          securityContext: {privileged: true}
          dnsPolicy: None
  - name: paths that are normalised through the environment
    expect: refused
    patch:
      spec:
        cloudflared: {extraEnv: [{name: TUNNEL_DISABLE_PATH_NORMALIZATION, value: "false"}]}
  - name: paths that a ConfigMap may have normalised
    expect: refused
    patch:
      spec:
        cloudflared:
          extraEnv: [{name: TUNNEL_DISABLE_PATH_NORMALIZATION, valueFrom: {configMapKeyRef: {name: c, key: k}}}]
  - name: cloudflared's own default for paths
    expect: admitted
    patch:
      spec:
        cloudflared: {extraEnv: [{name: TUNNEL_DISABLE_PATH_NORMALIZATION, value: "true"}]}
  - name: a keepalive of no time
    expect: refused
    patch:
      spec:
        originDefaults: {tcpKeepAlive: 0s}
  - name: cloudflared's tuning beside the proxy
    expect: warned
    patch:
      spec:
        proxy: {}
        originDefaults: {disableChunkedEncoding: true}
  - name: more values than one object may have
    expect: refused
    patch:
      spec:
        cloudflared:
          topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: []}]
    fill: [/spec/cloudflared/topologySpreadConstraints/0/matchLabelKeys, 50000]
  - name: a predecessor in another cluster
    expect: admitted
    patch:
      metadata:
        annotations: {cfgate.io/adopt-from: 11111111-1111-1111-1111-111111111111/22222222-2222-2222-2222-222222222222}
  - name: a predecessor by its name
    expect: refused
    patch:
      metadata: {annotations: {cfgate.io/adopt-from: edge/main}}
  - name: private networks in any spelling
    expect: admitted
    patch:
      spec:
        privateNetworks: [{cidr: 10.1.2.3/16, virtualNetwork: staging}, {cidr: "FD00::1"}, {hostname: "*.Shop.internal."}]
  - name: private networks that cannot be routed
    expect: refused
    patch:
      spec:
        privateNetworks:
          - {cidr: 10.0.0.0/33}
          - {hostname: "db*.internal"}
          - {cidr: 10.0.0.0/8, hostname: db.internal}
          - {hostname: db.internal, virtualNetwork: staging}
  - name: every address, and one route twice
    expect: warned
    patch:
      spec:
        privateNetworks: [{cidr: 0.0.0.0/0}, {hostname: db.internal}, {hostname: "*.db.internal"}]
  - name: a private network in a namespace that may have none
    expect: refused
    patch:
      metadata: {namespace: confined}
      spec:
        privateNetworks: [{cidr: 10.0.0.0/8}]
