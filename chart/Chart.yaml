apiVersion: v2
name: glovebox
description: A troubleshooting agent for on-call teams, whose sandboxes the cluster schedules
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
