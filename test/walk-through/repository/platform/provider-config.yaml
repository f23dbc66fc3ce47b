apiVersion: acme.example/v1
kind: ProviderConfig
metadata:
  name: default
