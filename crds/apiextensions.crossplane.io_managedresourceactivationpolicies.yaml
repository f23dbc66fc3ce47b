# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedresourceactivationpolicies.apiextensions.crossplane.io
spec:
  group: apiextensions.crossplane.io
  scope: Cluster
  names:
    kind: ManagedResourceActivationPolicy
    listKind: ManagedResourceActivationPolicyList
    plural: managedresourceactivationpolicies
    singular: managedresourceactivationpolicy
    categories:
      - crossplane
    shortNames:
      - mrap
  versions:
    - name: v1alpha1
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
          description: Chooses which kinds of safe-start providers are installed. With no policy at all, every kind is.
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
                - activate
              properties:
                activate:
                  minItems: 1
                  type: array
                  description: Globs over CRD names, such as *.s3.aws.upbound.io.
                  items:
                    type: string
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
                activated:
                  description: The installed kinds that match.
                  type: array
                  items:
                    type: string
          required:
            - spec
