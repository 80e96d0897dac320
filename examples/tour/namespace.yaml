name: tour
resources: {memory: 64Mi}
allowedHosts: [api.example.test]
credentials:
  API_TOKEN: {hosts: [api.example.test]}
egress:
  leakBudget: 256
