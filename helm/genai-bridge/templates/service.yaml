apiVersion: v1
kind: Service
metadata:
  {{- include "genai-bridge.metadata" . | nindent 2 }}
    app.kubernetes.io/component: bridge
spec:
  clusterIP: None
  # A bridge that is not ready is the one whose status page is wanted.
  publishNotReadyAddresses: true
  selector: {{- include "genai-bridge.bridgeLabels" . | nindent 4 }}
  ports:
    - { name: status, port: 9464, targetPort: status }
