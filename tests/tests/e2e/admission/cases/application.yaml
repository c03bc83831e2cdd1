kind: CloudflareAccessApplication
cases:
  - name: the template
    expect: admitted
  - name: precedence on every entry
    expect: admitted
    patch:
      spec:
        policyRefs: [{name: staff, precedence: 2}, {name: office, precedence: 1}]
  - name: targetRef with targetRefs
    expect: refused
    patch:
      spec:
        targetRefs: [{kind: HTTPRoute, name: web}]
  - name: no target
    expect: refused
    patch:
      spec:
        targetRef: null
  - name: precedence on some entries
    expect: refused
    patch:
      spec:
        policyRefs: [{name: staff, precedence: 1}, {name: office}]
  - name: one precedence twice
    expect: refused
    patch:
      spec:
        policyRefs: [{name: staff, precedence: 1}, {name: office, precedence: 1}]
  - name: one policy twice, once with its namespace
    expect: refused
    patch:
      spec:
        policyRefs: [{name: staff}, {name: staff, namespace: default}]
  - name: a path with a query
    expect: refused
    patch:
      spec:
        application: {path: "/admin?x=1"}
  - name: a path with a space
    expect: refused
    patch:
      spec:
        application: {path: /admin area}
  - name: a preflight bypass with CORS headers
    expect: refused
    patch:
      spec:
        application: {optionsPreflightBypass: true, corsHeaders: {allowAllOrigins: true}}
  - name: a changed account
    update: admin
    expect: refused
    patch:
      spec:
        cloudflareRef: {name: cloudflare, accountId: fedcba9876543210fedcba9876543210}
  - name: a target and a policy in another namespace
    expect: refused
    patch:
      metadata: {namespace: team}
      spec:
        targetRef: {namespace: default}
        policyRefs: [{name: staff, namespace: default}]
  - name: a Gateway and credentials in another namespace
    expect: refused
    patch:
      metadata: {namespace: team}
      spec:
        targetRef: {kind: Gateway, name: stock, namespace: default}
        cloudflareRef: {name: cloudflare, namespace: vault, accountId: fedcba9876543210fedcba9876543210}
  - name: targets in two accounts
    expect: refused
    patch:
      spec:
        targetRef: null
        targetRefs: [{kind: HTTPRoute, name: web}, {kind: Gateway, name: stock}]
  - name: more targets than one object may have
    expect: refused
    patch:
      spec:
        targetRef: {name: wide, sectionName: all}
        cloudflareRef: {name: cloudflare, accountId: 0123456789abcdef0123456789abcdef}
  - name: no tunnel to inherit credentials from
    expect: warned
    patch:
      spec:
        targetRef: {name: wide}
  - name: a misspelt deletion policy
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: keep
  - name: a target and a policy that do not exist yet
    expect: warned
    patch:
      spec:
        targetRef: {name: later}
        policyRefs: [{name: later}]
  - name: a rule that the route does not have
    expect: warned
    patch:
      spec:
        targetRef: {sectionName: missing}
  - name: a rule that matches by regex
    expect: refused
    patch:
      spec:
        targetRef: {sectionName: pattern}
  - name: a target with no hostname
    expect: warned
    patch:
      spec:
        targetRef: {kind: Gateway, name: gw}
  - name: a policy of another account
    expect: warned
    patch:
      spec:
        targetRef: {kind: Gateway, name: stock}
  - name: a host that another application protects
    expect: warned
    patch:
      spec:
        targetRef: {name: admin}
  - name: a domain, which is not used
    expect: warned
    patch:
      spec:
        application: {domain: app.example.com}
  - name: the very same entry twice
    expect: refused
    patch:
      spec:
        policyRefs: [{name: staff}, {name: staff}]
  - name: a target whose tunnel is in another account
    update: admin
    expect: refused
    patch:
      spec:
        targetRef: {kind: Gateway, name: stock}
  - name: a session that overflows
    expect: refused
    patch:
      spec:
        application: {sessionDuration: 99999999999999999999h}
  - name: CORS with origins, methods and credentials
    expect: admitted
    patch:
      spec:
        application: {corsHeaders: {allowedOrigins: ["https://a.example.com"], allowAllMethods: true, allowCredentials: true}}
  - name: CORS origins without methods
    expect: refused
    patch:
      spec:
        application: {corsHeaders: {allowedOrigins: ["https://a.example.com"]}}
  - name: CORS methods without origins
    expect: refused
    patch:
      spec:
        application: {corsHeaders: {allowedMethods: [GET], allowAllOrigins: false}}
  - name: CORS credentials for all origins
    expect: refused
    patch:
      spec:
        application: {corsHeaders: {allowAllOrigins: true, allowAllMethods: true, allowCredentials: true}}
  - name: CORS credentials for the origin *
    expect: refused
    patch:
      spec:
        application: {corsHeaders: {allowedOrigins: ["*"], allowedMethods: [GET], allowCredentials: true}}
  - name: a deny message of 75 characters, in more bytes
    expect: admitted
    patch:
      spec:
        application: {customDenyMessage: üxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
  - name: a deny message of 76 characters
    expect: refused
    patch:
      spec:
        application: {customDenyMessage: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
  - name: a 401 without a service policy
    expect: refused
    patch:
      spec:
        application: {serviceAuth401Redirect: true}
  - name: a 401 whose service policy may come later
    expect: warned
    patch:
      spec:
        policyRefs: [{name: staff}, {name: later}]
        application: {serviceAuth401Redirect: true}
  - name: a wildcard route, which serves deeper names than Access covers
    expect: warned
    patch:
      spec:
        targetRef: {name: any-depth}
  - name: ahead of its grant and of its route
    expect: warned
    patch:
      metadata: {namespace: team}
      spec:
        targetRef: {kind: HTTPRoute, name: later}
        policyRefs: [{name: staff, namespace: default}]
  - name: the whole host as a public path
    expect: refused
    patch:
      spec:
        publicPaths: [/]
  - name: an Ingress in the group of Gateway API
    expect: refused
    patch:
      spec: {targetRef: {kind: Ingress}}
  - name: a terminal for an HTTPRoute
    expect: refused
    patch:
      spec: {application: {type: ssh}}
