name: settings
version: 1.1.0
