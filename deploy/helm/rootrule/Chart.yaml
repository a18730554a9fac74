apiVersion: v2
name: rootrule
description: Learns readable rules from fault records, and diagnoses new records in real time
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
