apiVersion: v2
name: brood
description: Durable sub-agent orchestration, on your own Redis and PostgreSQL.
type: application
version: 0.1.0
appVersion: 0.1.0
# From 1.33 on, user namespaces and an unmasked /proc need no feature gate.
kubeVersion: ">=1.33.0-0"
