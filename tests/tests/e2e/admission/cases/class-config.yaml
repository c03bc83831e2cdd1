kind: GatewayClassConfig
cases:
  - name: the template
    expect: admitted
  - name: an account id in capitals
    expect: refused
    patch:
      spec: {accountId: 0123456789ABCDEF0123456789ABCDEF}
  - name: an empty account id
    expect: admitted
    patch:
      spec: {accountId: ""}
  - name: a limit of no data planes
    expect: refused
    patch:
      spec: {maxDataPlanesPerNamespace: 0}
  - name: the tunnel of a CloudflareTunnel
    expect: refused
    patch:
      spec: {tunnelID: 33333333-3333-3333-3333-333333333333}
