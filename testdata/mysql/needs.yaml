install: [{need: mysql}]
