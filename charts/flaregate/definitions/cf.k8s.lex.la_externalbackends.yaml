# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: externalbackends.cf.k8s.lex.la
spec:
  group: cf.k8s.lex.la
  names:
    categories:
    - flaregate
    kind: ExternalBackend
    plural: externalbackends
    shortNames:
    - extbackend
    singular: externalbackend
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scheme
      name: Scheme
      type: string
    - jsonPath: .spec.host
      name: Host
      type: string
    - jsonPath: .spec.port
      name: Port
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          An origin outside the cluster, for a route's backendRefs. Its faults show in
          the route's ResolvedRefs condition.
        properties:
          spec:
            description: Where the origin is.
            properties:
              host:
                description: >-
                  A DNS name or an IP address, without scheme, port or path. An IPv6 address goes
                  in brackets.
                maxLength: 253
                minLength: 1
                pattern: ^[a-zA-Z0-9._:\[\]-]+$
                type: string
              path:
                description: >-
                  Goes before each request's path. Query parameters in it are added to requests
                  that lack them.
                pattern: ^/.*$
                type: string
              port:
                description: The origin's TCP port. A port in the backendRef is ignored.
                format: int32
                maximum: 65535.0
                minimum: 1.0
                type: integer
              scheme:
                description: >-
                  With https, the origin's certificate must be valid for host and signed by a
                  public authority.
                enum:
                - http
                - https
                type: string
            required:
            - host
            - port
            - scheme
            type: object
        required:
        - spec
        title: ExternalBackend
        type: object
    served: true
    storage: true
