#!/bin/sh
# Prints the hosts that can take ranks now. A worker's name resolves only while its Pod is up.
[ -z "${launcher-}" ] || echo "$launcher"
for worker in ${workers-}; do
  if ! command -v getent >/dev/null || getent hosts "$worker" >/dev/null; then
    echo "$worker"
  fi
done
