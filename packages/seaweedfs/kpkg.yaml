name: seaweedfs
version: 4.53.0
release: 2
summary: Object store that speaks the S3 protocol
keywords: [minio, seaweed, object-storage]
description: |
  One SeaweedFS server with a generated key and its data on a volume. Each
  dependent gets a bucket, and a key for that bucket.
license: Apache-2.0
homepage: https://github.com/seaweedfs/seaweedfs
provides:
  s3: 1.0.0
permissions:
  exec: true
