# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cloudflarednses.cfgate.io
spec:
  group: cfgate.io
  names:
    categories:
    - flaregate
    kind: CloudflareDNS
    plural: cloudflarednses
    shortNames:
    - cfdns
    - dns
    singular: cloudflaredns
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.syncedRecords
      name: Synced
      type: integer
    - jsonPath: .status.pendingRecords
      name: Pending
      type: integer
    - jsonPath: .status.failedRecords
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          DNS records at Cloudflare for the hostnames of routes or of a list, pointing at
          a tunnel or at another target.
        properties:
          spec:
            description: The records to publish and where.
            properties:
              cleanupPolicy:
                description: When records are deleted.
                properties:
                  deleteOnResourceRemoval:
                    default: true
                    description: Delete the records when this object is deleted.
                    type: boolean
                  deleteOnRouteRemoval:
                    default: true
                    description: Delete a record when its hostname, type or zone is no longer wanted.
                    type: boolean
                  onlyManaged:
                    default: true
                    description: "Has no effect: only records that this object owns are ever deleted."
                    type: boolean
                type: object
              cloudflare:
                description: >-
                  The API token, which needs the DNS Edit permission. With tunnelRef the tunnel's
                  is used, and this one only for cleanup once that is unavailable.
                properties:
                  accountId:
                    description: Id of the account. It wins over accountName.
                    maxLength: 32
                    type: string
                  accountName:
                    description: Name of the account. Looking it up takes the Account Settings Read permission.
                    maxLength: 255
                    type: string
                  secretKeys:
                    description: Which keys of the Secret to read.
                    properties:
                      apiToken:
                        default: CLOUDFLARE_API_TOKEN
                        description: The key that holds the API token.
                        maxLength: 253
                        type: string
                    type: object
                  secretRef:
                    description: The Secret that holds a Cloudflare API token (not a tunnel token).
                    properties:
                      name:
                        description: Name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: Namespace of the Secret. Defaults to this object's.
                        maxLength: 63
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              defaults:
                description: Settings for records whose entry, route and zone give none.
                properties:
                  proxied:
                    default: true
                    description: >-
                      Whether Cloudflare proxies records. A tunnel is reachable only through proxied
                      records.
                    type: boolean
                  ttl:
                    default: 1
                    description: "TTL in seconds: 1 for automatic, or 60 to 86400. Proxied records are always automatic."
                    format: int32
                    maximum: 86400.0
                    minimum: 1.0
                    type: integer
                type: object
              externalTarget:
                description: >-
                  A name or address that records point at. Set this or tunnelRef. It needs
                  `cloudflare`.
                properties:
                  type:
                    description: Type of the records.
                    enum:
                    - CNAME
                    - A
                    - AAAA
                    type: string
                  value:
                    description: A DNS name for CNAME, an IPv4 address for A, an IPv6 address for AAAA.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - type
                - value
                type: object
              fallbackCredentialsRef:
                description: >-
                  A Secret for cleanup after the other credentials are gone. Its token is at the
                  same key as theirs, or else at CLOUDFLARE_API_TOKEN.
                properties:
                  name:
                    description: Name of the Secret.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace of the Secret. Defaults to this object's.
                    maxLength: 63
                    type: string
                required:
                - name
                type: object
              ownership:
                description: How records are marked as this object's.
                properties:
                  comment:
                    description: "Deprecated and ignored: every record's comment names its owner."
                    properties:
                      enabled:
                        default: false
                        description: Deprecated and ignored.
                        type: boolean
                      template:
                        default: managed by cfgate
                        description: Deprecated and ignored.
                        type: string
                    type: object
                  ownerId:
                    description: "Deprecated and ignored: the owner is status.ownerId."
                    type: string
                  txtRecord:
                    description: The TXT record that names the owner of each hostname.
                    properties:
                      enabled:
                        default: true
                        description: >-
                          Whether ownership records are created. Existing ownership records are honoured
                          and cleaned up either way.
                        type: boolean
                      prefix:
                        default: _cfgate
                        description: An ownership record is named PREFIX.HOSTNAME. The prefix cannot change.
                        maxLength: 63
                        type: string
                    type: object
                type: object
              policy:
                default: sync
                description: "What may happen to records: sync creates, updates and deletes; upsert-only never deletes; create-only neither updates nor deletes."
                enum:
                - sync
                - upsert-only
                - create-only
                type: string
              source:
                description: Where hostnames come from.
                properties:
                  explicit:
                    description: >-
                      Hostnames to publish whatever the routes say. An entry wins over a route with
                      the same hostname.
                    items:
                      properties:
                        hostname:
                          description: The name to publish. Letter case and a final dot are ignored.
                          maxLength: 253
                          minLength: 1
                          type: string
                        proxied:
                          description: >-
                            Whether Cloudflare proxies this name. Defaults to the zone's setting, then to
                            defaults.proxied.
                          type: boolean
                        target:
                          description: >-
                            What this name points at, in place of the object's target. With tunnelRef, the
                            template variable .TunnelDomain, in double braces, stands for the tunnel's name.
                          maxLength: 253
                          type: string
                        ttl:
                          description: "TTL in seconds: 1 for automatic, or 60 to 86400. Defaults to defaults.ttl."
                          format: int32
                          maximum: 86400.0
                          minimum: 1.0
                          type: integer
                      required:
                      - hostname
                      type: object
                    maxItems: 100
                    type: array
                  gatewayRoutes:
                    description: >-
                      Publishes the hostnames of admitted routes and Ingresses. Without this block,
                      no route is read.
                    properties:
                      annotationFilter:
                        description: "Only routes with this annotation: key=value, or a bare key for any value."
                        maxLength: 255
                        type: string
                      enabled:
                        default: true
                        description: Set to false to stop reading routes.
                        type: boolean
                      namespaceSelector:
                        description: >-
                          Only routes in namespaces that match either filter. An empty selector matches
                          every namespace.
                        properties:
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: Namespaces that have all of these labels.
                            maxProperties: 10
                            type: object
                          matchNames:
                            description: Namespaces with one of these names.
                            items:
                              type: string
                            maxItems: 50
                            type: array
                        type: object
                    type: object
                type: object
              tunnelRef:
                description: >-
                  The CloudflareTunnel that records point at, and whose credentials are used. Set
                  this or externalTarget.
                properties:
                  name:
                    description: Name of the CloudflareTunnel.
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      Its namespace. Defaults to this object's; another one needs a ReferenceGrant
                      there.
                    maxLength: 63
                    type: string
                required:
                - name
                type: object
              zones:
                description: >-
                  The zones to write in. A hostname goes into the most specific zone that
                  contains it.
                items:
                  properties:
                    id:
                      description: >-
                        Id of the zone. With it the zone is not looked up, so the token need not list
                        zones.
                      maxLength: 32
                      type: string
                    name:
                      description: Name of the zone, such as example.com.
                      maxLength: 253
                      minLength: 1
                      type: string
                    proxied:
                      description: Whether Cloudflare proxies this zone's records. Defaults to defaults.proxied.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 10
                minItems: 1
                type: array
            required:
            - zones
            type: object
          status:
            description: What the operator last observed.
            properties:
              conditions:
                description: Ready, CredentialsValid, ZonesResolved, RecordsSynced and OwnershipVerified.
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
              credentialSecretKeys:
                description: The keys of that Secret. A flaregate addition.
                properties:
                  apiToken:
                    default: CLOUDFLARE_API_TOKEN
                    description: The key that holds the API token.
                    maxLength: 253
                    type: string
                type: object
              credentialSecretRef:
                description: >-
                  The Secret that the records were last read with, for cleanup once the tunnel is
                  gone. A flaregate addition.
                properties:
                  name:
                    description: Name of the Secret.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Namespace of the Secret. Defaults to this object's.
                    maxLength: 63
                    type: string
                required:
                - name
                type: object
              failedRecords:
                description: Records that failed; each entry of `records` says why.
                format: int32
                type: integer
              lastSyncTime:
                description: When records were last changed or first confirmed.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ownerId:
                description: "The identity in ownership markers: the UID of the installation's namespace, a slash, and this object's UID."
                type: string
              ownershipPrefix:
                description: The TXT prefix that ownership records were written with.
                type: string
              pendingRecords:
                description: Records that are waiting or were skipped.
                format: int32
                type: integer
              pendingWrites:
                description: >-
                  Writes that were announced and are not yet confirmed. Recovery after a crash
                  relies on them.
                items:
                  properties:
                    hostname:
                      description: Name of the record.
                      type: string
                    operationId:
                      description: The token that a record created by this write carries in its comment.
                      pattern: ^[A-Za-z0-9_-]{10}$
                      type: string
                    previousOwned:
                      description: Whether that record was this object's.
                      type: boolean
                    previousRecordId:
                      description: Id of the record that was there before.
                      type: string
                    type:
                      description: CNAME, A or AAAA.
                      type: string
                    zoneId:
                      description: Id of the zone that is written.
                      type: string
                  required:
                  - hostname
                  - operationId
                  - type
                  - zoneId
                  type: object
                maxItems: 1000
                type: array
              records:
                description: Every record that is wanted, retained or still to be cleaned up.
                items:
                  properties:
                    conflict:
                      description: True if it failed because of someone else's record. A flaregate addition.
                      type: boolean
                    error:
                      description: Why it failed, and what to do.
                      type: string
                    hostname:
                      description: Name of the record.
                      type: string
                    proxied:
                      description: Whether Cloudflare proxies it.
                      type: boolean
                    recordId:
                      description: Cloudflare's id for the record.
                      type: string
                    status:
                      description: Where the record stands.
                      enum:
                      - Synced
                      - Pending
                      - Skipped
                      - Failed
                      type: string
                    successor:
                      description: >-
                        The owner id of the CloudflareDNS that may take the record over in place. A
                        flaregate addition.
                      type: string
                    target:
                      description: Content of the record.
                      type: string
                    ttl:
                      description: TTL in seconds; 1 is automatic.
                      format: int32
                      type: integer
                    type:
                      description: CNAME, A or AAAA.
                      type: string
                    zoneId:
                      description: Id of the zone that holds it.
                      type: string
                  required:
                  - hostname
                  - proxied
                  - status
                  - target
                  - type
                  type: object
                maxItems: 1000
                type: array
              resolvedTarget:
                description: The tunnel's name or the external target.
                type: string
              syncedRecords:
                description: Records that are as wanted.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: CloudflareDns
        type: object
    served: true
    storage: true
    subresources:
      status: {}
