apiVersion: v2
name: genai-bridge
description: Turns the Prometheus metrics of LLM inference pods into OpenTelemetry GenAI instruments
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
