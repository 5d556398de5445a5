name: killable
version: 1.0.0
kubernetes: ">=1.30"
