#!/bin/bash
# Runs ESLint and the type check on all JavaScript and TypeScript, but for the files in unchecked.txt.
set -euo pipefail
cd "$(dirname "$0")/../.."
tools=.ci/javascript
mapfile -t files < <(find . \( -name node_modules -o -name target -o -name build -o -name .git \) -prune -o \
  -regex '.*\.[cm]?[jt]s' -printf '%P\n' | grep --invert-match --line-regexp --fixed-strings --file $tools/unchecked.txt)

$tools/node_modules/.bin/eslint --config $tools/eslint.config.js --max-warnings 0 "${files[@]}"
# Checking all JavaScript would take in the unchecked files that these import, so each asks for it.
for file in "${files[@]}"; do
  [[ $file = *ts ]] || grep --quiet '^// @ts-check' "$file" || { echo "$file must begin with // @ts-check" >&2; exit 1; }
done
$tools/node_modules/.bin/tsc --noEmit --allowJs --strict --skipLibCheck --target es2024 --module es2022 \
  --moduleResolution bundler "${files[@]}"
