#!/usr/bin/env bash
# Keeps one comment on the pull request up to date. It never fails the run, since forks get no token that can write.

# shellcheck source=action/lib.sh
. "$(dirname "$0")/lib.sh"

readonly PAGE_SIZE=100 LONGEST_BODY=65536

give_up() {
  annotate "$1" "no comment was posted, since $2; the plan is in the run's summary"
  exit 0
}

# api METHOD PATH [CURL-FLAG...]: writes $reply and sets `code`. The token stays off the command line.
api() {
  code=$(printf 'Authorization: Bearer %s\n' "$INPUT_TOKEN" | curl --silent --max-time 60 --request "$1" \
    --header @- --header 'Accept: application/vnd.github+json' --header 'Content-Type: application/json' \
    --output "$reply" --write-out '%{http_code}' "${@:3}" "$GITHUB_API_URL/$2") || code=000
  [[ $code == 2* ]]
}

refused() {
  case $code in
  401 | 403 | 404) give_up notice "the token may not write here (HTTP $code), as on a fork or without 'pull-requests: write'" ;;
  *) give_up warning "GitHub answered with HTTP $code" ;;
  esac
}

# Sets `id`. Anyone can paste the marker, so the author must match too.
find_comment() {
  local login='' page=1
  # A workflow's or an app's token has no user, and comments as a bot.
  if api GET user; then login=$(jq -r .login "$reply"); fi
  while :; do
    api GET "$issues/$PULL_REQUEST/comments?per_page=$PAGE_SIZE&page=$page" || refused
    id=$(jq -r --arg marker "$marker" --arg login "$login" '
      map(select(if $login == "" then .user.type == "Bot" else .user.login == $login end)
        | select(.body // "" | startswith($marker)))
      | .[0].id // empty' "$reply") || give_up warning 'the list of comments cannot be read'
    if [ -n "$id" ] || [ "$(jq length "$reply")" -lt $PAGE_SIZE ]; then return; fi
    page=$((page + 1))
  done
}

[ -n "$INPUT_TOKEN" ] || give_up notice 'there is no token'
command -v jq >/dev/null || give_up warning 'this runner has no jq'

scratch=$(scratch_folder)
reply=$scratch/reply
issues=repos/$GITHUB_REPOSITORY/issues
# Each use of the Action in a matrix or a monorepo keeps a comment of its own.
marker="<!-- muster plan $(printf '%s' "$COMMENT_KEY" | sha256 | cut -c 1-12) -->"
jq --raw-input --slurp --arg marker "$marker" "{body: (\$marker + \"\\n\\n\" + .)[:$LONGEST_BODY]}" \
  <"$PLAN_FILE" >"$scratch/request"

find_comment
if [ -n "$id" ]; then
  api PATCH "$issues/comments/$id" --data-binary "@$scratch/request" || refused
  echo 'Updated the comment'
else
  api POST "$issues/$PULL_REQUEST/comments" --data-binary "@$scratch/request" || refused
  echo 'Posted the comment'
fi
