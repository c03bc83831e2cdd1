kind: Ingress
cases:
  - name: the template
    expect: admitted
  - name: tls, a default backend and a tuning annotation
    expect: admitted
    patch:
      metadata: {annotations: {nginx.ingress.kubernetes.io/proxy-buffer-size: 16k}}
      spec:
        tls: [{hosts: [x.example.com], secretName: absent}]
        defaultBackend: {service: {name: web, port: {number: 80}}}
  - name: restrictions of ingress-nginx
    expect: refused
    patch:
      metadata:
        annotations:
          nginx.ingress.kubernetes.io/auth-url: https://auth.example.com
          nginx.ingress.kubernetes.io/server-snippet: "deny all;"
          nginx.ingress.kubernetes.io/whitelist-source-range: 10.0.0.0/8
  - name: a restriction that Helm applies
    expect: refused
    patch:
      metadata:
        labels: {app.kubernetes.io/managed-by: Helm}
        annotations: {nginx.ingress.kubernetes.io/auth-type: basic}
  - name: a restriction in another class
    expect: admitted
    patch:
      metadata: {annotations: {nginx.ingress.kubernetes.io/auth-type: basic, cfgate.io/ttl: never}}
      spec: {ingressClassName: nginx}
  - name: a rewrite with its pattern
    expect: warned
    patch:
      metadata: {annotations: {nginx.ingress.kubernetes.io/rewrite-target: /$2}}
      spec:
        rules:
          - host: x.example.com
            http:
              paths:
                - {path: "/api(/|$)(.*)", pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
  - name: a backend that is not a Service
    expect: refused
    patch:
      spec: {defaultBackend: {resource: {apiGroup: example.net, kind: Bucket, name: assets}}}
  - name: a port name that the Service lacks
    expect: warned
    patch:
      spec: {defaultBackend: {service: {name: web, port: {name: https}}}}
  - name: a default backend alone, on a listener for every namespace
    expect: warned
    patch:
      spec: {rules: null, defaultBackend: {service: {name: web, port: {number: 80}}}}
  - name: a wildcard without the proxy
    expect: warned
    patch:
      spec:
        rules:
          - host: "*.example.com"
            http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}
  - name: the host and path of a route
    expect: warned
    patch:
      metadata: {annotations: {cfgate.io/hostname: app.example.com}}
  - name: a login
    expect: admitted
    patch:
      metadata: {annotations: {cfgate.io/access-policies: staff}}
  - name: a login without its grant
    expect: refused
    patch:
      metadata: {namespace: team, annotations: {cfgate.io/access-policies: default/staff}}
  - name: a class whose Gateway is missing
    expect: warned
    patch:
      spec: {ingressClassName: stranded}
  - name: the successor of a protected route, without its login
    expect: warned
    patch:
      metadata: {annotations: {cfgate.io/hostname: wiki.example.com}}
