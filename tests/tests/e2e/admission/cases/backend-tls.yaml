kind: BackendTLSPolicy
cases:
  - name: the template
    expect: admitted
  - name: an authority in a Secret
    expect: warned
    patch:
      spec:
        validation: {wellKnownCACertificates: null, caCertificateRefs: [{group: "", kind: Secret, name: ca}]}
