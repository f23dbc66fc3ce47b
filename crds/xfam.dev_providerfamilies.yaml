# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerfamilies.xfam.dev
spec:
  group: xfam.dev
  scope: Cluster
  names:
    kind: ProviderFamily
    listKind: ProviderFamilyList
    plural: providerfamilies
    singular: providerfamily
    categories:
      - xfam
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: HEALTHY
          type: string
          jsonPath: .status.conditions[?(@.type=='Healthy')].status
        - name: VERSION
          type: string
          jsonPath: .status.version
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps one Provider for each service, and the config provider, at one version.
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
                - package
                - version
                - services
              properties:
                package:
                  type: string
                  description: A repository with {service} in it, and no tag.
                version:
                  type: string
                  description: A constraint. The highest version at which every service exists is taken.
                services:
                  minItems: 1
                  type: array
                  items:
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
                runtimeConfigRef:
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
                        description: The generation of the spec that this condition speaks of.
                        type: integer
                        format: int64
                version:
                  type: string
          required:
            - spec
