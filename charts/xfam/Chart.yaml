apiVersion: v2
name: xfam
description: A package manager for Crossplane provider families
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.27.0-0'
