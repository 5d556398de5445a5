name: bulky
version: 1.0.0
