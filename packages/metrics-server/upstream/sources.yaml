module: sigs.k8s.io/metrics-server
version: v0.8.1
sum: h1:bOz2z3MUZaAaedp1X/mEc1meYguYhI+2d0l773Cz3aI=
# The chart is released after the program, so the one in the module still names 0.8.0.
chart: {path: charts/metrics-server, version: 3.13.0, appVersion: 0.8.1}
