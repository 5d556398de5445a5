module: sigs.k8s.io/external-dns
version: v0.21.0
sum: h1:YAC7ERW32eZAjSdhu44taaZGII6nwz2/wteT+BtpFzM=
# The chart is released after the program, so the one in the module still names 0.20.0.
chart: {path: charts/external-dns, version: 1.20.0, appVersion: 0.21.0}
