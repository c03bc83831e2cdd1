# SSH behind a login. Apply the folder above this one first, and then ../access for the policy.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: tcp
  namespace: edge
  annotations:
    cfgate.io/tunnel-ref: main
spec:
  gatewayClassName: cloudflare
  listeners:
    - name: ssh
      protocol: TCP
      port: 22
---
apiVersion: v1
kind: Service
metadata:
  name: bastion
  namespace: edge
spec:
  selector:
    app: bastion
  ports:
    - name: ssh
      port: 22
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: bastion
  namespace: edge
  annotations:
    cfgate.io/hostname: ssh.example.com
    cfgate.io/origin-protocol: ssh
    cfgate.io/access-policies: staff
    # Also a terminal at https://ssh.example.com.
    cfgate.io/browser-ssh: "true"
spec:
  parentRefs:
    - name: tcp
  rules:
    - backendRefs:
        - name: bastion
          port: 22
