name: lifecycle
version: 1.0.0
