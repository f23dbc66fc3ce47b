#!/usr/bin/env bash
# Checks the Dockerfile without a Docker engine: runs its steps in clean folders, on its Node from conda-forge, and
# starts the result as its user, who can write nowhere in it. Needs root, micromamba, setpriv, openssl and curl.
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD

work=$(mktemp -d)
chmod 755 "$work"
manager=
trap '[ -z "$manager" ] || kill "$manager" 2>/dev/null; rm -rf "$work"' EXIT
fail() { echo "check-image: $*" >&2; exit 1; }

major=$(sed -nE 's/^FROM node:([0-9]+).*/\1/p' Dockerfile | sort -u)
micromamba create --yes --quiet --prefix "$work/node" --override-channels --channel conda-forge "nodejs=$major"
PATH=$work/node/bin:$PATH

# Each stage is a folder that stands for its root.
variables=()
while read -r instruction rest; do
  read -ra words <<<"$rest"
  case $instruction in
    FROM) stage=$work/${words[2]:-image} ;;
    WORKDIR) here=$stage$rest && mkdir -p "$here" ;;
    COPY)
      from=$repo
      if [[ ${words[0]} == --from=* ]]; then from=$work/${words[0]#--from=} && words=("${words[@]:1}"); fi
      for source in "${words[@]:0:${#words[@]}-1}"; do mkdir -p "$here/$(dirname "${words[-1]}")" && cp -R "$from/$source" "$here/${words[-1]}"; done
      ;;
    RUN) (cd "$here" && sh -c "$rest" </dev/null >"$work/run.log" 2>&1) || { cat "$work/run.log"; fail "RUN $rest"; } ;;
    ENV) variables+=("${words[@]//=\//=$stage/}") ;;
    USER) user=$rest ;;
    ENTRYPOINT) read -ra entrypoint <<<"$(tr -d '[]",' <<<"${rest//\"\//$stage/}")" ;;
    CMD) read -ra arguments <<<"$(tr -d '[]",' <<<"$rest")" ;;
    EXPOSE | '#'* | '') ;;
    *) fail "cannot follow the instruction $instruction" ;;
  esac
done <Dockerfile

cd "$here"
chmod -R a+rX,go-w "$stage"
as_user=(setpriv --reuid "${user%:*}" --regid "${user#*:}" --clear-groups --no-new-privs env -i "PATH=$PATH" "${variables[@]}")
[ ! -e node_modules/typescript ] && [ ! -e node_modules/mocha ] || fail 'the image holds development dependencies'
[ -z "$("${as_user[@]}" find . -writable ! -type l -print -quit)" ] || fail "user $user can write to the image"

# Much is imported on first use, so a missing dependency would otherwise show only in production.
find dist -name '*.js' ! -path dist/cmd/xfam.js -print0 | xargs -0 "${as_user[@]}" node --input-type=module \
  -e 'for (const file of process.argv.slice(1)) await import(`${process.cwd()}/${file}`)'

grep -q 'BEGIN CERTIFICATE' "$stage/etc/ssl/certs/node-roots.pem" || fail 'the image has no CA store'

# A registry whose CA is known through SSL_CERT_DIR alone.
mkdir -m 755 "$work/cas"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1 \
  -keyout "$work/registry.key" -out "$work/cas/registry.crt" 2>/dev/null
chmod 644 "$work/registry.key" "$work/cas/registry.crt"
"${as_user[@]}" "SSL_CERT_DIR=$work/cas" node --input-type=module - "$work" <<'EOF' || fail 'SSL_CERT_DIR is not trusted'
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { openRegistry } from './dist/cmd/shared/registry.js';
const [cert, key] = ['cas/registry.crt', 'registry.key'].map((file) => readFileSync(`${process.argv[2]}/${file}`));
const server = createServer({ cert, key }, (_request, response) => response.end('{}')).listen(0, '127.0.0.1');
await once(server, 'listening');
await (await openRegistry({})).repository({ registry: `127.0.0.1:${server.address().port}`, repository: 'a/b' }).tags();
process.exit();
EOF

# No cluster listens at this address: the manager must stay alive, say that it is not ready, and stop when asked.
read -r closed port < <(node --input-type=module \
  -e 'console.log(...(await (await import("./dist/pkg/command/sandbox/waiting.js")).freePorts(2)).map(String))')
cat >"$work/kubeconfig" <<EOF
current-context: none
contexts: [{name: none, context: {cluster: none}}]
clusters: [{name: none, cluster: {server: 'https://127.0.0.1:$closed'}}]
EOF
chmod 644 "$work/kubeconfig"
"${as_user[@]}" "KUBECONFIG=$work/kubeconfig" "HEALTH_PROBE_PORT=$port" METRICS_PORT=0 \
  "${entrypoint[@]}" "${arguments[@]}" 2>"$work/manager.log" &
manager=$!
probe() { curl --silent --noproxy '*' --output /dev/null --write-out '%{http_code}' "${@:2}" "http://127.0.0.1:$port/$1"; }
[ "$(probe healthz --retry 60 --retry-delay 1 --retry-connrefused)" = 200 ] || fail "not alive: $(cat "$work/manager.log")"
[ "$(probe readyz)" = 503 ] || fail 'ready without a cluster'
kill -TERM "$manager"
wait "$manager" || fail "no clean exit on SIGTERM: $(cat "$work/manager.log")"
manager=

echo "check-image: xfam $("${as_user[@]}" "${entrypoint[@]}" --version) runs as $user on Node $(node --version), in $(du -sh . | cut -f1)"
