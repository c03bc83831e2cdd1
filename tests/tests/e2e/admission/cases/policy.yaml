kind: CloudflareAccessPolicy
cases:
  - name: the template
    expect: admitted
  - name: a declared service token
    expect: admitted
    patch:
      spec:
        decision: non_identity
        include: [{serviceToken: {name: ci}}]
        serviceTokens: [{name: ci, secretRef: {name: ci-token}}]
  - name: no account
    expect: refused
    patch:
      spec:
        cloudflareRef: {accountId: null}
  - name: a changed account
    update: staff
    expect: refused
    patch:
      spec:
        cloudflareRef: {accountId: fedcba9876543210fedcba9876543210}
  - name: rules with no key and with several
    expect: refused
    patch:
      spec:
        include:
          - {}
          - {emailDomain: {domain: example.com}, country: {codes: [DE]}}
  - name: bad ranges and country codes
    expect: refused
    patch:
      spec:
        include:
          - ip: {ranges: [192.0.2.0/24, 192.0.2.0/33, office]}
          - country: {codes: [DE, UK, Germany]}
  - name: other values that Cloudflare rejects
    expect: refused
    patch:
      spec:
        include:
          - email: {addresses: [nobody]}
          - everyone: false
          - ipList: {name: office}
  - name: bypass with an identity rule
    expect: refused
    patch:
      spec:
        decision: bypass
  - name: non_identity with only rules that need a login
    expect: refused
    patch:
      spec:
        decision: non_identity
  - name: non_identity by address alone
    expect: admitted
    patch:
      spec:
        decision: non_identity
        include: [{ip: {ranges: [192.0.2.0/24]}}]
  - name: non_identity for everyone from one country
    expect: admitted
    patch:
      spec:
        decision: non_identity
        include: [{everyone: true}]
        require: [{country: {codes: [DE]}}]
  - name: non_identity for everyone
    expect: refused
    patch:
      spec:
        decision: non_identity
        include: [{everyone: true}]
  - name: non_identity for an address, and for everyone
    expect: warned
    patch:
      spec:
        decision: non_identity
        include: [{ip: {ranges: [192.0.2.0/24]}}, {everyone: true}]
  - name: an undeclared token name
    expect: refused
    patch:
      spec:
        decision: non_identity
        include: [{serviceToken: {name: ci}}]
  - name: tokens that share a Secret or never live
    expect: refused
    patch:
      spec:
        serviceTokens:
          - {name: a, secretRef: {name: token}}
          - {name: b, duration: 0h, secretRef: {name: token}}
  - name: an approval group with no approvers
    expect: refused
    patch:
      spec:
        approvalRequired: true
        approvalGroups: [{approvalsNeeded: 1}]
  - name: credentials in another namespace
    expect: refused
    patch:
      spec:
        cloudflareRef: {namespace: vault}
  - name: a misspelt deletion policy
    expect: refused
    patch:
      metadata:
        annotations:
          cfgate.io/deletion-policy: orphaned
  - name: two countries required at once
    expect: warned
    patch:
      spec:
        require: [{country: {codes: [DE, FR]}}]
  - name: allow with everyone
    expect: warned
    patch:
      spec:
        include: [{everyone: true}]
  - name: addresses that are none, and a session that overflows
    expect: refused
    patch:
      spec:
        include:
          - gsuiteGroup: {identityProviderId: google, email: staff}
          - email: {addresses: ["a@example.com,b@example.com"]}
        approvalRequired: true
        approvalGroups: [{emails: [boss]}]
        sessionDuration: 99999999999999999999h
