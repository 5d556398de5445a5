name: puppet
version: 1.0.0
permissions: {exec: true}
