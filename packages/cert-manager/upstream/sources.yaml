module: github.com/cert-manager/cert-manager
version: v1.21.3
sum: h1:s5xNJPfWSiBWLAxMmXw8runfcXMVVWM4kcMpZ1OODbY=
chart: {path: deploy/charts/cert-manager, version: v1.21.3, appVersion: v1.21.3}
