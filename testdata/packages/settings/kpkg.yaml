name: settings
version: 1.0.0
