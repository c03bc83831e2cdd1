# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayclassconfigs.cf.k8s.lex.la
spec:
  group: cf.k8s.lex.la
  names:
    categories:
    - flaregate
    kind: GatewayClassConfig
    plural: gatewayclassconfigs
    shortNames:
    - gcconfig
    singular: gatewayclassconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tunnelID
      name: Tunnel ID
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "The parameters of a GatewayClass: Cloudflare credentials and an existing tunnel. A GatewayClass names it in spec.parametersRef."
        properties:
          spec:
            description: The tunnel that the class's Gateways share, and what their authors may ask for.
            properties:
              accountId:
                description: >-
                  Id of the account. Without it, the Secret's account-id key is read, or else the
                  token's only account is used.
                type: string
                x-kubernetes-validations:
                - message: accountId must be 32 lower-case hexadecimal digits, or be omitted
                  rule: self == '' || self.matches('^[a-f0-9]{32}$')
              allowSharedTunnels:
                description: >-
                  Lets a dedicated data plane use the tunnel of this class, or one that another
                  namespace uses. Every party on such a tunnel then receives the routes of all the
                  others.
                type: boolean
              cloudflareCredentialsSecretRef:
                description: >-
                  The Secret with a Cloudflare API token that has the Cloudflare Tunnel Edit
                  permission.
                properties:
                  key:
                    description: The key that holds the token. Defaults to api-token.
                    type: string
                  name:
                    description: Name of the Secret.
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace of the Secret. Defaults to the operator's.
                    type: string
                required:
                - name
                type: object
              maxDataPlanesPerNamespace:
                description: >-
                  How many Gateways of one namespace may have a dedicated data plane. The oldest
                  get them. Omitted, any number.
                format: int32
                minimum: 1.0
                type: integer
              tunnelID:
                description: >-
                  Id of the tunnel that serves every Gateway without a data plane of its own. It
                  is never created or deleted.
                pattern: ^[a-f0-9]{8}-[a-f0-9]{4}-[a-f0-9]{4}-[a-f0-9]{4}-[a-f0-9]{12}$
                type: string
            required:
            - cloudflareCredentialsSecretRef
            - tunnelID
            type: object
          status:
            description: What the operator last observed.
            properties:
              conditions:
                description: >-
                  SecretsResolved and Valid on a GatewayClassConfig. The faults of a
                  GatewayConfig show on its Gateway.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: GatewayClassConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
