# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: packagealiases.xfam.dev
spec:
  group: xfam.dev
  scope: Cluster
  names:
    kind: PackageAlias
    listKind: PackageAliasList
    plural: packagealiases
    singular: packagealias
    categories:
      - xfam
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: PREFIXES
          type: string
          jsonPath: .spec.prefixes
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Declares several prefixes to be one publisher, for dependencies, duplicates and family membership.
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
                - prefixes
              properties:
                prefixes:
                  minItems: 2
                  type: array
                  description: Repository prefixes, each a registry and some path segments, under which the packages are the same.
                  items:
                    type: string
                    minLength: 1
          required:
            - spec
