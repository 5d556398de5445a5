name: kpkg-backup
version: 1.0.0
release: 2
summary: Backs a namespace up to S3, on a schedule
keywords: [velero, backup]
description: |
  Runs `kpkg backup` in a CronJob, with rights in its own namespace only. It
  needs an image of kpkg, which `make dist` and `make image` build.
license: Apache-2.0
permissions:
  write:
    - Role.rbac.authorization.k8s.io
    - RoleBinding.rbac.authorization.k8s.io
