# Generated from apis/ by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: activationrules.xfam.dev
spec:
  group: xfam.dev
  scope: Cluster
  names:
    kind: ActivationRule
    listKind: ActivationRuleList
    plural: activationrules
    singular: activationrule
    categories:
      - xfam
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: AGE
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          required:
            - spec
