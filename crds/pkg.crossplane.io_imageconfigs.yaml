# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imageconfigs.pkg.crossplane.io
spec:
  group: pkg.crossplane.io
  scope: Cluster
  names:
    kind: ImageConfig
    listKind: ImageConfigList
    plural: imageconfigs
    singular: imageconfig
    categories:
      - crossplane
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Sets how the images under a prefix are found, pulled, verified and run.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required:
                - matchImages
              properties:
                matchImages:
                  minItems: 1
                  type: array
                  description: Prefixes, matched as plain text. For each setting, the longest match wins.
                  items:
                    type: object
                    required:
                      - prefix
                    properties:
                      type:
                        default: Prefix
                        type: string
                        enum:
                          - Prefix
                      prefix:
                        type: string
                rewriteImage:
                  description: Replaces the matched prefix.
                  type: object
                  required:
                    - prefix
                  properties:
                    prefix:
                      type: string
                registry:
                  description: One more pull secret, in the manager's namespace.
                  type: object
                  properties:
                    authentication:
                      type: object
                      required:
                        - pullSecretRef
                      properties:
                        pullSecretRef:
                          type: object
                          properties:
                            name:
                              default: ''
                              type: string
                runtime:
                  description: A DeploymentRuntimeConfig that is used instead of the package's own.
                  type: object
                  properties:
                    configRef:
                      type: object
                      required:
                        - name
                      properties:
                        name:
                          type: string
                        apiVersion:
                          default: pkg.crossplane.io/v1beta1
                          type: string
                        kind:
                          default: DeploymentRuntimeConfig
                          type: string
                verification:
                  description: Signatures that an image must have. One passing authority suffices.
                  type: object
                  required:
                    - provider
                  properties:
                    provider:
                      type: string
                      enum:
                        - Cosign
                    cosign:
                      type: object
                      required:
                        - authorities
                      properties:
                        authorities:
                          type: array
                          items:
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                              key:
                                type: object
                                required:
                                  - secretRef
                                properties:
                                  secretRef:
                                    type: object
                                    required:
                                      - name
                                      - key
                                    description: Where the PEM public key is.
                                    properties:
                                      name:
                                        type: string
                                      key:
                                        type: string
                                  hashAlgorithm:
                                    default: sha256
                                    description: sha224, sha256, sha384 or sha512.
                                    type: string
                              keyless:
                                type: object
                                required:
                                  - identities
                                properties:
                                  identities:
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        issuer:
                                          type: string
                                        subject:
                                          type: string
                                        issuerRegExp:
                                          type: string
                                        subjectRegExp:
                                          type: string
                                  insecureIgnoreSCT:
                                    type: boolean
                              attestations:
                                description: If given, a signed statement of one of these types takes the place of the signature.
                                type: array
                                items:
                                  type: object
                                  required:
                                    - name
                                    - predicateType
                                  properties:
                                    name:
                                      type: string
                                    predicateType:
                                      type: string
          required:
            - spec
