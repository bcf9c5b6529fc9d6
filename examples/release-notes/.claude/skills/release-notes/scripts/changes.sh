#!/bin/sh
# Lists the commits since $1, else since the last tag before HEAD, else all of them.
set -eu
since=${1:-$(git describe --tags --abbrev=0 HEAD^ 2>/dev/null || true)}
echo "Changes since ${since:-the first commit}:"
git log --no-merges --reverse --name-status --format='%n%h %s%n%w(0,2,2)%b' "${since:+$since..}HEAD" --
