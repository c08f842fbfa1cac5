apiVersion: v2
name: kafkatap
description: A Kafka traffic monitor on each node that runs a broker
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [kafka, ebpf, prometheus]
