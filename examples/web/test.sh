#!/usr/bin/env bash
# Tests in headless Chromium, which is `chromium` on PATH or $WSPORE_CHROMIUM. Needs Node.js.
#
#   test.sh page             trains in the page, tries bad files, and writes target/web/page.png
#   test.sh cases [FILTER]   the conformance cases; WSPORE_CASES, WSPORE_TILES and WSPORE_BASELINE apply
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd -P)
root=$(cd "$here/../.." && pwd)

case ${1:-} in
page) "$here/build.sh" ;;
cases) "$here/build.sh" conformance ;;
*) echo "usage: test.sh page | cases [FILTER]" >&2; exit 2 ;;
esac

[[ -d $root/target/web/node_modules/playwright-core ]] ||
    npm install --prefix "$root/target/web" --no-audit --no-fund playwright-core@1.64.1
exec node "$here/tests/$1.mjs" "${@:2}"
