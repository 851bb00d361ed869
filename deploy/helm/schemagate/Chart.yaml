apiVersion: v2
name: schemagate
description: A Kafka proxy that rejects records which break their schema before they are written
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
