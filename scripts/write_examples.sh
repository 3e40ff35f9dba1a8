#!/usr/bin/env bash
# Writes the files that are generated from others. A test fails when one is out of date.
set -euo pipefail
cli=$1

"$cli" schema > docs/schema.json
"$cli" stack --config examples/ecs/scalers.yaml --code ../.. --dashboard --guard --scalable-targets create > examples/ecs/template.yaml

playground=examples/playground/template.yaml
{
    sed "/<<'WORKER'/q" "$playground"
    sed 's/^./            &/' examples/playground/worker.py
    sed -n '/^ *WORKER$/,$p' "$playground"
} > "$playground.new"
mv "$playground.new" "$playground"
