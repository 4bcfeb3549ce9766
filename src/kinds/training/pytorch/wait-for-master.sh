left=$tries
until nslookup "$master" >/dev/null 2>&1; do
  left=$((left - 1))
  if [ "$left" -le 0 ]; then
    echo "$master has no address after $tries tries" >&2
    exit 1
  fi
  echo "no address for $master yet"
  sleep 2
done
