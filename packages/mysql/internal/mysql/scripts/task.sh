# task.sh NAME ARG... runs the function task_NAME. Passwords come on stdin.
for part in common server accounts json rows backup upgrade; do . "${0%/*}/$part.sh"; done
"task_${1//-/_}" "${@:2}"
