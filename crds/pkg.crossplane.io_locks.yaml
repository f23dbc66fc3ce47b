# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: locks.pkg.crossplane.io
spec:
  group: pkg.crossplane.io
  scope: Cluster
  names:
    kind: Lock
    listKind: LockList
    plural: locks
    singular: lock
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: Lists the installed packages and their dependencies. The manager keeps the only one, named lock.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            packages:
              type: array
              items:
                type: object
                required:
                  - name
                  - source
                  - version
                  - dependencies
                properties:
                  name:
                    type: string
                    description: The name of the revision.
                  source:
                    type: string
                    description: Its image, without tag and digest.
                  version:
                    type: string
                    description: Its digest if the image has one, else its tag.
                  dependencies:
                    type: array
                    items:
                      type: object
                      required:
                        - package
                        - constraints
                      properties:
                        package:
                          type: string
                        constraints:
                          type: string
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        type:
                          description: Deprecated for apiVersion and kind.
                          nullable: true
                          type: string
                          enum:
                            - Configuration
                            - Provider
                            - Function
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  type:
                    description: Deprecated for apiVersion and kind.
                    nullable: true
                    type: string
                    enum:
                      - Configuration
                      - Provider
                      - Function
            status:
              type: object
              properties:
                conditions:
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        description: True, False or Unknown.
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        description: The generation of the spec that this condition describes.
                        type: integer
                        format: int64
