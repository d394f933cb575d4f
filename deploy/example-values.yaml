image:
  repository: registry.example.com/counterfoil
existingSecret: counterfoil
existingClaim: counterfoil-data
init:
  email: admin@example.com
  origin: pay.example.com/ledger
  passwordSecret: counterfoil-admin
settings:
  COUNTERFOIL_PUBLIC_URL: https://pay.example.com
metrics:
  enabled: true
