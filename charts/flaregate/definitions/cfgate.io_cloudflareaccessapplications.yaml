# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cloudflareaccessapplications.cfgate.io
spec:
  group: cfgate.io
  names:
    categories:
    - flaregate
    kind: CloudflareAccessApplication
    plural: cloudflareaccessapplications
    shortNames:
    - cfaa
    - cfaccessapp
    singular: cloudflareaccessapplication
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.attachedTargets
      name: Targets
      type: integer
    - jsonPath: .status.applications[0].id
      name: Application
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Cloudflare Access in front of a Gateway or HTTPRoute: one self-hosted application for each of its hostnames and paths."
        properties:
          spec:
            description: What to protect and with which policies.
            properties:
              application:
                description: Settings for every application that this object creates.
                properties:
                  allowedIdps:
                    description: Ids of the identity providers to offer. Defaults to all.
                    items:
                      type: string
                    maxItems: 25
                    type: array
                  appLauncherVisible:
                    default: true
                    description: Show the application in the App Launcher.
                    type: boolean
                  autoRedirectToIdentity:
                    description: Skip the choice of provider. It needs exactly one entry in allowedIdps.
                    type: boolean
                  corsHeaders:
                    description: >-
                      How Access answers CORS preflight requests. Origins need methods, and methods
                      need origins.
                    properties:
                      allowAllHeaders:
                        description: Allow every request header.
                        type: boolean
                      allowAllMethods:
                        description: Allow every method.
                        type: boolean
                      allowAllOrigins:
                        description: Allow every origin.
                        type: boolean
                      allowCredentials:
                        description: Allow cookies and other credentials, which needs named origins.
                        type: boolean
                      allowedHeaders:
                        description: Request headers to allow.
                        items:
                          type: string
                        maxItems: 50
                        type: array
                      allowedMethods:
                        description: Methods to allow.
                        items:
                          enum:
                          - GET
                          - POST
                          - HEAD
                          - PUT
                          - DELETE
                          - CONNECT
                          - OPTIONS
                          - TRACE
                          - PATCH
                          type: string
                        maxItems: 9
                        type: array
                      allowedOrigins:
                        description: Origins to allow.
                        items:
                          type: string
                        maxItems: 50
                        type: array
                      maxAge:
                        description: Seconds for which a preflight answer may be cached.
                        format: int32
                        maximum: 86400.0
                        minimum: 0.0
                        type: integer
                    type: object
                  customDenyMessage:
                    description: Text shown on denial. Cloudflare takes 75 characters.
                    maxLength: 1024
                    type: string
                  customDenyUrl:
                    description: Where to send users whom an identity rule denies.
                    type: string
                  customNonIdentityDenyUrl:
                    description: Where to send requests that another rule denies.
                    maxLength: 1024
                    type: string
                  domain:
                    description: "Ignored: domains come from the targets."
                    maxLength: 253
                    type: string
                  enableBindingCookie:
                    default: false
                    description: Bind the Access cookie to the browser with a second cookie.
                    type: boolean
                  httpOnlyCookieAttribute:
                    default: true
                    description: Hide the Access cookie from scripts.
                    type: boolean
                  logoUrl:
                    description: Image for the App Launcher.
                    maxLength: 1024
                    type: string
                  name:
                    description: >-
                      Name at Cloudflare. Defaults to this object's. With several targets, each gets
                      its domain as a suffix.
                    maxLength: 255
                    type: string
                  optionsPreflightBypass:
                    description: Let OPTIONS requests through unchecked. Excludes corsHeaders.
                    type: boolean
                  path:
                    description: >-
                      The path to protect, with everything below it, in place of the targets' paths.
                      It starts with a slash and has no query or fragment.
                    maxLength: 1024
                    type: string
                  pathCookieAttribute:
                    description: Scope the Access cookie to the application's path.
                    type: boolean
                  readServiceTokensFromHeader:
                    description: A single header that may carry a service token's id and secret.
                    maxLength: 256
                    type: string
                  sameSiteCookieAttribute:
                    default: lax
                    description: SameSite attribute of the Access cookie.
                    enum:
                    - strict
                    - lax
                    - none
                    type: string
                  serviceAuth401Redirect:
                    description: >-
                      Answer 401 when a service token is refused. It needs a linked policy with
                      decision non_identity.
                    type: boolean
                  sessionDuration:
                    default: 24h
                    description: How long a login lasts, such as 2h45m.
                    maxLength: 32
                    pattern: ^([0-9]+(ns|us|ms|s|m|h))+$
                    type: string
                  skipInterstitial:
                    default: false
                    description: Skip the confirmation page when cloudflared logs in.
                    type: boolean
                  type:
                    default: self_hosted
                    description: >-
                      Kind of application. With ssh, an addition of flaregate's for TCPRoutes,
                      Cloudflare shows a terminal in the browser.
                    enum:
                    - self_hosted
                    - ssh
                    type: string
                type: object
              cloudflareRef:
                description: >-
                  The account and its API token. Without it, those of the targets' tunnel are
                  used.
                properties:
                  accountId:
                    description: >-
                      Id of the account. It wins over accountName, and cannot change once it has been
                      used.
                    maxLength: 32
                    type: string
                  accountName:
                    description: Name of the account. Looking it up takes the Account Settings Read permission.
                    maxLength: 255
                    type: string
                  name:
                    description: Name of the Secret.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      Namespace of the Secret. Defaults to this object's; another one needs a
                      ReferenceGrant there.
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
                required:
                - name
                type: object
              policyRefs:
                description: >-
                  The policies to link. They are evaluated in list order, unless every entry
                  gives a precedence.
                items:
                  properties:
                    name:
                      description: Name of the CloudflareAccessPolicy.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      default: ""
                      description: >-
                        Its namespace. Empty means this object's; another one needs a ReferenceGrant
                        there.
                      maxLength: 253
                      type: string
                    precedence:
                      description: >-
                        Place in the order of evaluation, lowest first. Give it on every entry or on
                        none.
                      format: int32
                      maximum: 9999.0
                      minimum: 1.0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
              publicPaths:
                description: >-
                  Paths that skip the login on each hostname that is protected whole, such as
                  /hooks, with everything below them. An addition of flaregate's.
                items:
                  maxLength: 255
                  type: string
                maxItems: 16
                type: array
              targetRef:
                description: The Gateway or HTTPRoute to protect. Set this or targetRefs.
                properties:
                  group:
                    default: gateway.networking.k8s.io
                    description: API group of the target.
                    enum:
                    - gateway.networking.k8s.io
                    - networking.k8s.io
                    type: string
                  kind:
                    description: >-
                      Kind of the target. TCPRoute, and Ingress of the group networking.k8s.io, are
                      flaregate additions.
                    enum:
                    - Gateway
                    - HTTPRoute
                    - Ingress
                    - TCPRoute
                    type: string
                  name:
                    description: Name of the target.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: >-
                      Its namespace. Defaults to this object's; another one needs a ReferenceGrant
                      there.
                    maxLength: 253
                    type: string
                  sectionName:
                    description: >-
                      One listener of a Gateway, or one named rule of an HTTPRoute, whose paths are
                      then protected.
                    maxLength: 253
                    type: string
                required:
                - kind
                - name
                type: object
              targetRefs:
                description: Several Gateways or HTTPRoutes to protect. Set this or targetRef.
                items:
                  properties:
                    group:
                      default: gateway.networking.k8s.io
                      description: API group of the target.
                      enum:
                      - gateway.networking.k8s.io
                      - networking.k8s.io
                      type: string
                    kind:
                      description: >-
                        Kind of the target. TCPRoute, and Ingress of the group networking.k8s.io, are
                        flaregate additions.
                      enum:
                      - Gateway
                      - HTTPRoute
                      - Ingress
                      - TCPRoute
                      type: string
                    name:
                      description: Name of the target.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: >-
                        Its namespace. Defaults to this object's; another one needs a ReferenceGrant
                        there.
                      maxLength: 253
                      type: string
                    sectionName:
                      description: >-
                        One listener of a Gateway, or one named rule of an HTTPRoute, whose paths are
                        then protected.
                      maxLength: 253
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
            required:
            - policyRefs
            type: object
          status:
            description: What the operator last observed.
            properties:
              accountId:
                description: Id of the account that holds the applications.
                type: string
              adoptedFrom:
                description: >-
                  The cfgate.io/adopt-from that has been carried out, and so takes nothing back.
                  A flaregate addition.
                type: string
              ancestors:
                description: One entry for each of those pairs, or for each target while something fails.
                items:
                  properties:
                    ancestorRef:
                      description: The target.
                      properties:
                        group:
                          default: gateway.networking.k8s.io
                          description: API group of the target.
                          enum:
                          - gateway.networking.k8s.io
                          - networking.k8s.io
                          type: string
                        kind:
                          description: >-
                            Kind of the target. TCPRoute, and Ingress of the group networking.k8s.io, are
                            flaregate additions.
                          enum:
                          - Gateway
                          - HTTPRoute
                          - Ingress
                          - TCPRoute
                          type: string
                        name:
                          description: Name of the target.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: >-
                            Its namespace. Defaults to this object's; another one needs a ReferenceGrant
                            there.
                          maxLength: 253
                          type: string
                        sectionName:
                          description: >-
                            One listener of a Gateway, or one named rule of an HTTPRoute, whose paths are
                            then protected.
                          maxLength: 253
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    conditions:
                      description: Accepted.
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
                      maxItems: 8
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: The controller that wrote this entry.
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  type: object
                maxItems: 64
                type: array
              applications:
                description: The applications at Cloudflare, as of the last complete pass, sorted by domain.
                items:
                  properties:
                    aud:
                      description: The audience of its JWTs.
                      maxLength: 255
                      type: string
                    domain:
                      description: The hostname, or hostname and path, that it covers.
                      maxLength: 1024
                      type: string
                    id:
                      description: Cloudflare's id for the application.
                      maxLength: 36
                      type: string
                    namespaces:
                      description: >-
                        The namespaces that served the hostname first, up to the one that protects it.
                        Others need a ReferenceGrant to this object. An addition of flaregate's.
                      items:
                        type: string
                      type: array
                    targetRef:
                      description: The target that it came from, if that is known.
                      properties:
                        group:
                          default: gateway.networking.k8s.io
                          description: API group of the target.
                          enum:
                          - gateway.networking.k8s.io
                          - networking.k8s.io
                          type: string
                        kind:
                          description: >-
                            Kind of the target. TCPRoute, and Ingress of the group networking.k8s.io, are
                            flaregate additions.
                          enum:
                          - Gateway
                          - HTTPRoute
                          - Ingress
                          - TCPRoute
                          type: string
                        name:
                          description: Name of the target.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: >-
                            Its namespace. Defaults to this object's; another one needs a ReferenceGrant
                            there.
                          maxLength: 253
                          type: string
                        sectionName:
                          description: >-
                            One listener of a Gateway, or one named rule of an HTTPRoute, whose paths are
                            then protected.
                          maxLength: 253
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  type: object
                maxItems: 64
                type: array
              attachedTargets:
                description: How many hostname and path pairs are protected.
                format: int32
                type: integer
              conditions:
                description: >-
                  Ready, CredentialsValid, TargetsResolved, ReferenceGrantValid,
                  PoliciesResolved, ApplicationSynced and PoliciesLinked.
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
                description: Its keys, remembered for cleanup.
                properties:
                  apiToken:
                    default: CLOUDFLARE_API_TOKEN
                    description: The key that holds the API token.
                    maxLength: 253
                    type: string
                type: object
              credentialSecretRef:
                description: The credentials Secret, remembered for cleanup.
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
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ownerId:
                description: The identity in the applications' owner tag.
                type: string
              pendingApplications:
                description: Applications written by a pass that is not complete yet.
                items:
                  properties:
                    aud:
                      description: The audience of its JWTs.
                      maxLength: 255
                      type: string
                    domain:
                      description: The hostname, or hostname and path, that it covers.
                      maxLength: 1024
                      type: string
                    id:
                      description: Cloudflare's id for the application.
                      maxLength: 36
                      type: string
                    namespaces:
                      description: >-
                        The namespaces that served the hostname first, up to the one that protects it.
                        Others need a ReferenceGrant to this object. An addition of flaregate's.
                      items:
                        type: string
                      type: array
                    targetRef:
                      description: The target that it came from, if that is known.
                      properties:
                        group:
                          default: gateway.networking.k8s.io
                          description: API group of the target.
                          enum:
                          - gateway.networking.k8s.io
                          - networking.k8s.io
                          type: string
                        kind:
                          description: >-
                            Kind of the target. TCPRoute, and Ingress of the group networking.k8s.io, are
                            flaregate additions.
                          enum:
                          - Gateway
                          - HTTPRoute
                          - Ingress
                          - TCPRoute
                          type: string
                        name:
                          description: Name of the target.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: >-
                            Its namespace. Defaults to this object's; another one needs a ReferenceGrant
                            there.
                          maxLength: 253
                          type: string
                        sectionName:
                          description: >-
                            One listener of a Gateway, or one named rule of an HTTPRoute, whose paths are
                            then protected.
                          maxLength: 253
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  type: object
                maxItems: 64
                type: array
            type: object
        required:
        - spec
        title: CloudflareAccessApplication
        type: object
    served: true
    storage: true
    subresources:
      status: {}
