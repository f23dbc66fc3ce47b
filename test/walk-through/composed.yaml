# What Crossplane would compose for the Backend shop.
apiVersion: sql.acme.example/v1
kind: Database
metadata: { name: shop }
---
apiVersion: storage.acme.example/v1
kind: Bucket
metadata: { name: shop }
