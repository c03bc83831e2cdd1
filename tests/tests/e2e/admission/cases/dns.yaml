kind: CloudflareDNS
cases:
  - name: the template
    expect: admitted
  - name: letter case, a final dot, the apex, a wildcard and Unicode
    expect: admitted
    patch:
      spec:
        zones: [{name: Example.DEV.}]
        source:
          explicit:
            - {hostname: WWW.example.dev.}
            - {hostname: example.dev}
            - {hostname: "*.example.dev"}
            - {hostname: bücher.example.dev, target: "{{.TunnelDomain}}"}
  - name: an empty namespace selector
    expect: admitted
    patch:
      spec:
        source: {gatewayRoutes: {namespaceSelector: {}}, explicit: null}
  - name: an external target with credentials
    expect: admitted
    patch:
      spec:
        tunnelRef: null
        externalTarget: {type: AAAA, value: "2001:db8::1"}
        cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
  - name: both targets
    expect: refused
    patch:
      spec:
        externalTarget: {type: CNAME, value: lb.example.net}
        cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
  - name: no target
    expect: refused
    patch:
      spec:
        tunnelRef: null
  - name: an external target without credentials
    expect: refused
    patch:
      spec:
        tunnelRef: null
        externalTarget: {type: A, value: 203.0.113.10}
  - name: a changed prefix, with ownership records disabled
    update: prefixed
    expect: refused
    patch:
      spec:
        ownership: {txtRecord: {prefix: _other}}
  - name: a prefix set where the default applied
    update: d
    expect: refused
    patch:
      spec:
        ownership: {txtRecord: {prefix: _other}}
  - name: a prefix dropped with its block
    update: prefixed
    expect: refused
    patch:
      spec:
        ownership: null
  - name: the default prefix dropped with its block
    update: d
    expect: admitted
    patch:
      spec:
        ownership: null
  - name: names that are no DNS names
    expect: refused
    patch:
      spec:
        zones: [{name: example.dev}, {name: "https://example.io"}]
        ownership: {txtRecord: {prefix: my prefix}}
        source:
          explicit:
            - {hostname: a..example.dev}
  - name: a hostname that only ends like its zone
    expect: refused
    patch:
      spec:
        source:
          explicit:
            - {hostname: badexample.dev}
  - name: a zone listed twice
    expect: refused
    patch:
      spec:
        zones: [{name: example.dev}, {name: EXAMPLE.dev.}]
  - name: entries that agree after inheritance
    expect: admitted
    patch:
      spec:
        source:
          explicit:
            - {hostname: www.example.dev}
            - {hostname: WWW.example.dev, proxied: true, ttl: 300}
  - name: entries that differ after inheritance
    expect: refused
    patch:
      spec:
        source:
          explicit:
            - {hostname: www.example.dev}
            - {hostname: www.example.dev, target: lb.example.net}
  - name: values that do not fit the record type
    expect: refused
    patch:
      spec:
        tunnelRef: null
        externalTarget: {type: A, value: "2001:db8::1"}
        cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
        source:
          explicit:
            - {hostname: www.example.dev, target: lb.example.net}
  - name: TTLs between automatic and a minute
    expect: refused
    patch:
      spec:
        defaults: {ttl: 2}
        source:
          explicit:
            - {hostname: www.example.dev, ttl: 59}
  - name: an unknown template
    expect: refused
    patch:
      spec:
        source:
          explicit:
            - {hostname: www.example.dev, target: "{{ .TunnelID }}"}
  - name: the tunnel template with no tunnel
    expect: refused
    patch:
      spec:
        tunnelRef: null
        externalTarget: {type: CNAME, value: lb.example.net}
        cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
        source:
          explicit:
            - {hostname: www.example.dev, target: "{{ .TunnelDomain }}"}
  - name: selectors that nothing can match
    expect: refused
    patch:
      spec:
        source:
          gatewayRoutes:
            annotationFilter: "=enabled"
            namespaceSelector: {matchLabels: {"a b": c}, matchNames: [Team A]}
  - name: a tunnel in another namespace, and so its Secret
    expect: refused
    patch:
      metadata: {namespace: team}
      spec:
        tunnelRef: {namespace: default}
  - name: own and fallback credentials in another namespace
    expect: refused
    patch:
      spec:
        cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: own, namespace: vault}}
        fallbackCredentialsRef: {name: spare, namespace: vault}
  - name: a misspelt deletion policy
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: Orphan
  - name: adoption from an owner that still exists
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/adopt-from: 11111111-1111-1111-1111-111111111111/dddddddd-dddd-dddd-dddd-dddddddddddd
  - name: a proxied private address
    expect: warned
    patch:
      spec:
        tunnelRef: null
        externalTarget: {type: A, value: 10.0.0.1}
        cloudflare: {accountId: 0123456789abcdef0123456789abcdef, secretRef: {name: cloudflare}}
  - name: no source of hostnames
    expect: warned
    patch:
      spec:
        source: null
  - name: a tunnel that does not exist yet
    expect: warned
    patch:
      spec:
        tunnelRef: {name: later}
  - name: a deep subdomain
    expect: warned
    patch:
      spec:
        source:
          explicit:
            - {hostname: api.staging.example.dev}
  - name: a deep subdomain that is allowed
    expect: admitted
    patch:
      metadata:
        annotations:
          cfgate.io/allow-deep-subdomains: "true"
      spec:
        source:
          explicit:
            - {hostname: api.staging.example.dev}
  - name: an unproxied tunnel CNAME
    expect: warned
    patch:
      spec:
        source:
          explicit:
            - {hostname: www.example.dev, proxied: false}
  - name: deprecated fields
    expect: warned
    patch:
      spec:
        ownership: {ownerId: cluster-1, comment: {enabled: true}}
        cleanupPolicy: {onlyManaged: false}
  - name: a zone id of an unusual form
    expect: warned
    patch:
      spec:
        zones: [{name: example.dev, id: zone123abc}]
  - name: a hostname that another object lists
    expect: warned
    patch:
      spec:
        zones: [{name: example.net}]
        source:
          explicit:
            - {hostname: taken.example.net}
  - name: a field that the schema does not have
    expect: refused
    patch:
      spec:
        tunnelref: {name: t}
  - name: values that the schema rules out
    expect: refused
    patch:
      spec:
        policy: always
        zones: []
        defaults: {ttl: "300"}
  - name: a misspelt zone that the hostname is meant for
    expect: refused
    patch:
      spec:
        zones: [{name: example..dev}]
  - name: hostnames to adopt
    expect: admitted
    patch:
      metadata:
        annotations: {cfgate.io/adopt-hostnames: "WWW.example.dev., *.example.dev,"}
  - name: hostnames to adopt, separated by a space
    expect: refused
    patch:
      metadata:
        annotations: {cfgate.io/adopt-hostnames: a.example.dev b.example.dev}
  - name: consent to adopt anything
    expect: warned
    patch:
      metadata:
        annotations: {cfgate.io/adopt-existing: "true"}
  - name: the same beside a list
    expect: warned
    patch:
      metadata:
        annotations: {cfgate.io/adopt-existing: "true", cfgate.io/adopt-hostnames: www.example.dev}
