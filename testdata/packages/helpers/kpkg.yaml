name: helpers
version: 1.0.0
permissions:
  write: [Role.rbac.authorization.k8s.io, RoleBinding.rbac.authorization.k8s.io]
