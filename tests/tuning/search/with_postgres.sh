#!/usr/bin/env bash
# Runs a command beside a new PostgreSQL on 127.0.0.1, whose URL is in HEDGEROW_TEST_POSTGRES.
set -euo pipefail
home=$(mktemp -d)
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
echo hunter2 > "$home/password"
as_owner=()
if [ "$(id -u)" = 0 ]; then
  # The server refuses to run as root.
  chown -R nobody "$home"
  as_owner=(runuser -u nobody --)
fi
server() { (cd "$home" && "${as_owner[@]}" "$@" > /dev/null); }
trap 'server pg_ctl -D data -m immediate stop; rm -rf "$home"' EXIT
server initdb -D data -U hedgerow --pwfile=password --auth=scram-sha-256
server pg_ctl -D data -l log -w -o "-h 127.0.0.1 -p $port -k $home" start
HEDGEROW_TEST_POSTGRES="postgresql://hedgerow:hunter2@127.0.0.1:$port/postgres" "$@"
