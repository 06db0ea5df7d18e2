apiVersion: v2
name: mayfly
description: A job queue that runs every job in a fresh Linux sandbox
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
