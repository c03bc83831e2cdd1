# Chart values with two admission policies. docs/reference/cel-policies.md describes the variables.
webhook:
  policies:
    - name: connector-images
      kinds: [CloudflareTunnel]
      expression: >-
        !has(object.spec.cloudflared) || !has(object.spec.cloudflared.image) ||
        ['ghcr.io/inherent-design/cloudflared', 'cloudflare/cloudflared'].exists(repository,
          object.spec.cloudflared.image.startsWith(repository + ':') ||
          object.spec.cloudflared.image.startsWith(repository + '@'))
      message: spec.cloudflared.image must come from ghcr.io/inherent-design/cloudflared or cloudflare/cloudflared
      action: refuse

    # The second test catches a wildcard above the suffix, such as *.example.com, which serves those hosts too.
    - name: internal-hosts-need-access
      kinds: [HTTPRoute]
      expression: >-
        ['cfgate.io/access-policies', 'cfgate.io/access-required'].exists(key,
          object.metadata.?annotations[?key].orValue('').trim() != '') ||
        !hostnames.exists(host,
          host.endsWith('.internal.example.com') ||
          (host.startsWith('*.') && '.internal.example.com'.endsWith(host.substring(1))))
      message: a route that serves hosts under internal.example.com needs the annotation cfgate.io/access-policies
      action: refuse
