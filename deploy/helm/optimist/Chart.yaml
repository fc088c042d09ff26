apiVersion: v2
name: optimist
description: An online decision service. It needs a Redis of your own.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
