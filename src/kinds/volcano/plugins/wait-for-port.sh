deadline=$(($(date +%s) + timeout))
answers() {
  if command -v nc; then
    nc -z -w 2 "$master" "$port"
  else
    bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$master" "$port"
  fi
}
while ! answers >/dev/null 2>&1; do
  if [ "$(date +%s)" -ge "$deadline" ]; then
    echo "$master:$port did not answer within ${timeout}s" >&2
    exit 1
  fi
  echo "no answer from $master:$port yet"
  sleep 2
done
