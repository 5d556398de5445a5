name: bench
version: 1.0.0
