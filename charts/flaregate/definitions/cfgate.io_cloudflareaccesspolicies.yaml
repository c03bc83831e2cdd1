# Generated from the Rust types by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cloudflareaccesspolicies.cfgate.io
spec:
  group: cfgate.io
  names:
    categories:
    - flaregate
    kind: CloudflareAccessPolicy
    plural: cloudflareaccesspolicies
    shortNames:
    - cfap
    - cfaccess
    singular: cloudflareaccesspolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.policyId
      name: Policy
      type: string
    - jsonPath: .status.appCount
      name: Apps
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A reusable Cloudflare Access policy, with its service tokens. It protects
          nothing until a CloudflareAccessApplication links it.
        properties:
          spec:
            description: Who matches and what happens to them.
            properties:
              approvalGroups:
                description: Who may approve.
                items:
                  description: People who may approve a request. Give emails or emailListUuid.
                  properties:
                    approvalsNeeded:
                      default: 1
                      description: How many of them must approve.
                      format: int32
                      minimum: 1.0
                      type: integer
                    emailListUuid:
                      description: Id of a Zero Trust list of approvers.
                      maxLength: 36
                      type: string
                    emails:
                      description: Addresses of the approvers.
                      items:
                        type: string
                      maxItems: 50
                      type: array
                  type: object
                maxItems: 10
                type: array
              approvalRequired:
                default: false
                description: Hold each request for approval.
                type: boolean
              cloudflareRef:
                description: "The account and its API token, which needs Access: Apps and Policies Edit, and for serviceTokens also Access: Service Tokens Edit."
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
              decision:
                default: allow
                description: "What happens to a match: allow after login, deny, bypass Access, or admit a service token (non_identity)."
                enum:
                - allow
                - deny
                - bypass
                - non_identity
                type: string
              exclude:
                description: A request must match none of these rules.
                items:
                  description: One rule. Set exactly one key.
                  properties:
                    anyValidServiceToken:
                      description: Requests with any service token of the account. Only true is valid.
                      type: boolean
                    country:
                      description: Requests from these countries.
                      properties:
                        codes:
                          description: ISO 3166-1 alpha-2 codes, such as DE.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - codes
                      type: object
                    email:
                      description: Users with these addresses.
                      properties:
                        addresses:
                          description: Email addresses.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - addresses
                      type: object
                    emailDomain:
                      description: Users whose address is in this domain.
                      properties:
                        domain:
                          description: What follows the @, such as example.com.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - domain
                      type: object
                    emailList:
                      description: Users whose address is in a Zero Trust list.
                      properties:
                        id:
                          description: Id of the list. It is required.
                          maxLength: 36
                          type: string
                        name:
                          description: A note for readers. Lists are never looked up by name.
                          maxLength: 255
                          type: string
                      type: object
                    entraGroup:
                      description: Members of a Microsoft Entra ID group. An addition of flaregate's.
                      properties:
                        id:
                          description: Object id of the group in Entra ID.
                          maxLength: 255
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - id
                      - identityProviderId
                      type: object
                    everyone:
                      description: Every request. Only true is valid.
                      type: boolean
                    githubOrganization:
                      description: >-
                        Members of a GitHub organisation, or of one of its teams. An addition of
                        flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                        name:
                          description: Name of the organisation.
                          maxLength: 255
                          minLength: 1
                          type: string
                        team:
                          description: Name of a team. Without it, the whole organisation matches.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      - name
                      type: object
                    group:
                      description: Members of an Access group.
                      properties:
                        id:
                          description: Id of the Access group.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - id
                      type: object
                    gsuiteGroup:
                      description: Members of a Google Workspace group.
                      properties:
                        email:
                          description: Address of the group.
                          maxLength: 320
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - email
                      - identityProviderId
                      type: object
                    ip:
                      description: Requests from these networks.
                      properties:
                        ranges:
                          description: IPv4 or IPv6 ranges in CIDR form.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - ranges
                      type: object
                    ipList:
                      description: Requests from the addresses of a Zero Trust list.
                      properties:
                        id:
                          description: Id of the list. It is required.
                          maxLength: 36
                          type: string
                        name:
                          description: A note for readers. Lists are never looked up by name.
                          maxLength: 255
                          type: string
                      type: object
                    loginMethod:
                      description: Users who logged in with this identity provider. An addition of flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      type: object
                    oidcClaim:
                      description: Users with this OIDC claim.
                      properties:
                        claimName:
                          description: Name of the claim.
                          maxLength: 255
                          minLength: 1
                          type: string
                        claimValue:
                          description: The value that it must have.
                          maxLength: 255
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - claimName
                      - claimValue
                      - identityProviderId
                      type: object
                    oktaGroup:
                      description: Members of an Okta group. An addition of flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                        name:
                          description: Name of the group.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      - name
                      type: object
                    serviceToken:
                      description: Requests with one service token.
                      properties:
                        name:
                          description: Name of an entry of this policy's serviceTokens.
                          maxLength: 255
                          type: string
                        tokenId:
                          description: Id of an existing token (not its client id). It wins over name.
                          maxLength: 36
                          type: string
                      type: object
                  type: object
                maxItems: 25
                type: array
              include:
                description: A request must match one of these rules.
                items:
                  description: One rule. Set exactly one key.
                  properties:
                    anyValidServiceToken:
                      description: Requests with any service token of the account. Only true is valid.
                      type: boolean
                    country:
                      description: Requests from these countries.
                      properties:
                        codes:
                          description: ISO 3166-1 alpha-2 codes, such as DE.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - codes
                      type: object
                    email:
                      description: Users with these addresses.
                      properties:
                        addresses:
                          description: Email addresses.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - addresses
                      type: object
                    emailDomain:
                      description: Users whose address is in this domain.
                      properties:
                        domain:
                          description: What follows the @, such as example.com.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - domain
                      type: object
                    emailList:
                      description: Users whose address is in a Zero Trust list.
                      properties:
                        id:
                          description: Id of the list. It is required.
                          maxLength: 36
                          type: string
                        name:
                          description: A note for readers. Lists are never looked up by name.
                          maxLength: 255
                          type: string
                      type: object
                    entraGroup:
                      description: Members of a Microsoft Entra ID group. An addition of flaregate's.
                      properties:
                        id:
                          description: Object id of the group in Entra ID.
                          maxLength: 255
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - id
                      - identityProviderId
                      type: object
                    everyone:
                      description: Every request. Only true is valid.
                      type: boolean
                    githubOrganization:
                      description: >-
                        Members of a GitHub organisation, or of one of its teams. An addition of
                        flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                        name:
                          description: Name of the organisation.
                          maxLength: 255
                          minLength: 1
                          type: string
                        team:
                          description: Name of a team. Without it, the whole organisation matches.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      - name
                      type: object
                    group:
                      description: Members of an Access group.
                      properties:
                        id:
                          description: Id of the Access group.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - id
                      type: object
                    gsuiteGroup:
                      description: Members of a Google Workspace group.
                      properties:
                        email:
                          description: Address of the group.
                          maxLength: 320
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - email
                      - identityProviderId
                      type: object
                    ip:
                      description: Requests from these networks.
                      properties:
                        ranges:
                          description: IPv4 or IPv6 ranges in CIDR form.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - ranges
                      type: object
                    ipList:
                      description: Requests from the addresses of a Zero Trust list.
                      properties:
                        id:
                          description: Id of the list. It is required.
                          maxLength: 36
                          type: string
                        name:
                          description: A note for readers. Lists are never looked up by name.
                          maxLength: 255
                          type: string
                      type: object
                    loginMethod:
                      description: Users who logged in with this identity provider. An addition of flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      type: object
                    oidcClaim:
                      description: Users with this OIDC claim.
                      properties:
                        claimName:
                          description: Name of the claim.
                          maxLength: 255
                          minLength: 1
                          type: string
                        claimValue:
                          description: The value that it must have.
                          maxLength: 255
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - claimName
                      - claimValue
                      - identityProviderId
                      type: object
                    oktaGroup:
                      description: Members of an Okta group. An addition of flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                        name:
                          description: Name of the group.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      - name
                      type: object
                    serviceToken:
                      description: Requests with one service token.
                      properties:
                        name:
                          description: Name of an entry of this policy's serviceTokens.
                          maxLength: 255
                          type: string
                        tokenId:
                          description: Id of an existing token (not its client id). It wins over name.
                          maxLength: 36
                          type: string
                      type: object
                  type: object
                maxItems: 25
                minItems: 1
                type: array
              name:
                description: The start of the policy's name at Cloudflare. An ownership marker follows it.
                maxLength: 255
                minLength: 1
                type: string
              purposeJustificationPrompt:
                description: The question that they are asked.
                maxLength: 1024
                type: string
              purposeJustificationRequired:
                default: false
                description: Ask users why they want access.
                type: boolean
              require:
                description: A request must match all of these rules.
                items:
                  description: One rule. Set exactly one key.
                  properties:
                    anyValidServiceToken:
                      description: Requests with any service token of the account. Only true is valid.
                      type: boolean
                    country:
                      description: Requests from these countries.
                      properties:
                        codes:
                          description: ISO 3166-1 alpha-2 codes, such as DE.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - codes
                      type: object
                    email:
                      description: Users with these addresses.
                      properties:
                        addresses:
                          description: Email addresses.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - addresses
                      type: object
                    emailDomain:
                      description: Users whose address is in this domain.
                      properties:
                        domain:
                          description: What follows the @, such as example.com.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - domain
                      type: object
                    emailList:
                      description: Users whose address is in a Zero Trust list.
                      properties:
                        id:
                          description: Id of the list. It is required.
                          maxLength: 36
                          type: string
                        name:
                          description: A note for readers. Lists are never looked up by name.
                          maxLength: 255
                          type: string
                      type: object
                    entraGroup:
                      description: Members of a Microsoft Entra ID group. An addition of flaregate's.
                      properties:
                        id:
                          description: Object id of the group in Entra ID.
                          maxLength: 255
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - id
                      - identityProviderId
                      type: object
                    everyone:
                      description: Every request. Only true is valid.
                      type: boolean
                    githubOrganization:
                      description: >-
                        Members of a GitHub organisation, or of one of its teams. An addition of
                        flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                        name:
                          description: Name of the organisation.
                          maxLength: 255
                          minLength: 1
                          type: string
                        team:
                          description: Name of a team. Without it, the whole organisation matches.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      - name
                      type: object
                    group:
                      description: Members of an Access group.
                      properties:
                        id:
                          description: Id of the Access group.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - id
                      type: object
                    gsuiteGroup:
                      description: Members of a Google Workspace group.
                      properties:
                        email:
                          description: Address of the group.
                          maxLength: 320
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - email
                      - identityProviderId
                      type: object
                    ip:
                      description: Requests from these networks.
                      properties:
                        ranges:
                          description: IPv4 or IPv6 ranges in CIDR form.
                          items:
                            type: string
                          maxItems: 50
                          minItems: 1
                          type: array
                      required:
                      - ranges
                      type: object
                    ipList:
                      description: Requests from the addresses of a Zero Trust list.
                      properties:
                        id:
                          description: Id of the list. It is required.
                          maxLength: 36
                          type: string
                        name:
                          description: A note for readers. Lists are never looked up by name.
                          maxLength: 255
                          type: string
                      type: object
                    loginMethod:
                      description: Users who logged in with this identity provider. An addition of flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      type: object
                    oidcClaim:
                      description: Users with this OIDC claim.
                      properties:
                        claimName:
                          description: Name of the claim.
                          maxLength: 255
                          minLength: 1
                          type: string
                        claimValue:
                          description: The value that it must have.
                          maxLength: 255
                          minLength: 1
                          type: string
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                      required:
                      - claimName
                      - claimValue
                      - identityProviderId
                      type: object
                    oktaGroup:
                      description: Members of an Okta group. An addition of flaregate's.
                      properties:
                        identityProviderId:
                          description: Id of the identity provider in Zero Trust.
                          maxLength: 36
                          minLength: 1
                          type: string
                        name:
                          description: Name of the group.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - identityProviderId
                      - name
                      type: object
                    serviceToken:
                      description: Requests with one service token.
                      properties:
                        name:
                          description: Name of an entry of this policy's serviceTokens.
                          maxLength: 255
                          type: string
                        tokenId:
                          description: Id of an existing token (not its client id). It wins over name.
                          maxLength: 36
                          type: string
                      type: object
                  type: object
                maxItems: 25
                type: array
              serviceTokens:
                description: Service tokens to create, renew and store in Secrets.
                items:
                  properties:
                    duration:
                      default: 8760h
                      description: >-
                        Lifetime in whole hours. The token is renewed before it ends, and keeps its
                        secret.
                      pattern: ^[0-9]+h$
                      type: string
                    name:
                      description: The name that rules use, and the start of the token's name at Cloudflare.
                      maxLength: 255
                      minLength: 1
                      type: string
                    rotationOverlap:
                      default: 0h
                      description: "How long the old secret still works after a rotation: 0h to 720h."
                      pattern: ^[0-9]+h$
                      type: string
                    secretRef:
                      description: >-
                        The Secret, in this namespace, that receives CF_ACCESS_CLIENT_ID and
                        CF_ACCESS_CLIENT_SECRET. Delete it to rotate the token.
                      properties:
                        name:
                          description: Name of the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - name
                  - secretRef
                  type: object
                maxItems: 10
                type: array
              sessionDuration:
                description: How long a login lasts, such as 2h45m. Defaults to the application's.
                maxLength: 32
                pattern: ^([0-9]+(ns|us|ms|s|m|h))+$
                type: string
            required:
            - cloudflareRef
            - include
            - name
            type: object
          status:
            description: What the operator last observed.
            properties:
              accountId:
                description: Id of the account that holds the policy.
                type: string
              adoptedFrom:
                description: >-
                  The cfgate.io/adopt-from that has been carried out, and so takes nothing back.
                  A flaregate addition.
                type: string
              appCount:
                description: How many applications link the policy. Deletion waits for none.
                format: int64
                type: integer
              conditions:
                description: >-
                  Ready, CredentialsValid, PolicySynced and, while tokens are declared,
                  ServiceTokensReady.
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
                description: The identity in the names of the policy and its tokens.
                type: string
              policyId:
                description: Cloudflare's id for the policy.
                type: string
              reusable:
                description: Whether Cloudflare reports the policy as reusable.
                type: boolean
              serviceTokenIds:
                additionalProperties:
                  type: string
                description: Cloudflare's id for each service token, by name.
                type: object
            type: object
        required:
        - spec
        title: CloudflareAccessPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
