name: metered
version: 1.0.0
suggests:
  metrics: ^1
