# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: configurationrevisions.pkg.crossplane.io
spec:
  group: pkg.crossplane.io
  scope: Cluster
  names:
    kind: ConfigurationRevision
    listKind: ConfigurationRevisionList
    plural: configurationrevisions
    singular: configurationrevision
    categories:
      - crossplane
      - pkgrev
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: HEALTHY
          type: string
          jsonPath: .status.conditions[?(@.type=='RevisionHealthy')].status
        - name: IMAGE
          type: string
          jsonPath: .spec.image
        - name: STATE
          type: string
          jsonPath: .spec.desiredState
        - name: REVISION
          type: string
          jsonPath: .spec.revision
          priority: 1
        - name: DEP-FOUND
          type: string
          jsonPath: .status.foundDependencies
          priority: 1
        - name: DEP-INSTALLED
          type: string
          jsonPath: .status.installedDependencies
          priority: 1
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: One digest of a Configuration. The package manager creates these.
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
                - image
                - desiredState
                - revision
              properties:
                image:
                  type: string
                  description: The package's spec.package, verbatim.
                desiredState:
                  type: string
                  description: Active, Inactive, or empty while it is staged.
                revision:
                  type: integer
                  description: The number of this revision in the history of its package. The current revision has the highest.
                  format: int64
                packagePullPolicy:
                  default: IfNotPresent
                  description: IfNotPresent looks a tag up once, Always every minute. With Never, only the package cache is used.
                  type: string
                packagePullSecrets:
                  description: Secrets in the manager's namespace that hold credentials for the registry.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        default: ''
                        type: string
                ignoreCrossplaneConstraints:
                  default: false
                  description: Install the package even if it asks for another version of Crossplane.
                  type: boolean
                skipDependencyResolution:
                  default: false
                  description: Neither install nor wait for dependencies.
                  type: boolean
                commonLabels:
                  description: Labels for every object that the package installs.
                  type: object
                  additionalProperties:
                    type: string
                commonAnnotations:
                  description: Annotations for every object that the package installs.
                  type: object
                  additionalProperties:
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
                objectRefs:
                  description: The objects of the package.
                  type: array
                  items:
                    type: object
                    required:
                      - apiVersion
                      - kind
                      - name
                    properties:
                      apiVersion:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                      uid:
                        type: string
                foundDependencies:
                  type: integer
                  format: int64
                installedDependencies:
                  type: integer
                  format: int64
                invalidDependencies:
                  type: integer
                  format: int64
                capabilities:
                  type: array
                  items:
                    type: string
                resolvedImage:
                  description: The image after ImageConfig rewrites.
                  type: string
                appliedImageConfigRefs:
                  description: The ImageConfigs that applied, and what each did.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - reason
                    properties:
                      name:
                        type: string
                      reason:
                        type: string
          required:
            - spec
