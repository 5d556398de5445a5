# One layer has all four programs. The official images have one each, and no shell.
module=github.com/cert-manager/cert-manager@v1.21.3
ref=quay.io/jetstack/cert-manager-controller:${module#*@}
inputs=("$HERE/testdata/certmanager/main.go")

lay_out() {
  local source part
  source=$(cd "$2" && go mod download "$module" && go list -m -f '{{.Dir}}' "$module")
  cp -r --no-preserve=mode "$source" "$2/module"
  install -D "${inputs[0]}" "$2/module/standin/main.go"
  CGO_ENABLED=0 go build -C "$2/module" -trimpath -ldflags '-s -w' -o "$1/cert-manager" ./standin
  for part in controller webhook cainjector acmesolver; do ln -s cert-manager "$1/$part"; done
}

push() {
  local part
  for part in controller webhook cainjector acmesolver; do push_layer "${ref/controller/$part}" "$1" --user 1000 --entrypoint "/$part"; done
}
