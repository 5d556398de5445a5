name: sleeper
version: 1.0.0+build.7
requires:
  tiny: "^1"
