#!/usr/bin/env bash
# Builds what a release holds into dist/: the function's zip, the command line's archive with that inside, and checksums.
# Each carries the third-party notices.
#
#   ARCHES    the function's architectures, of x86_64 and arm64. Where empty, the zips already in dist/ are packed.
#   PROFILE   cargo's profile for the command line, or none to build only the function.
set -euo pipefail
target=${CARGO_TARGET_DIR:-target}
arches=${ARCHES-x86_64}
profile=${PROFILE:-release}
authorities=dist/rds-authorities.pem
notices=dist/THIRD-PARTY-NOTICES

[ -z "$arches" ] || rm -rf dist
mkdir -p dist
# RDS's authorities are in no public bundle.
node -p 'require("./.tools/authorities/node_modules/aws-ssl-profiles").ca.join("\n")' > $authorities
python3 scripts/notices.py > $notices

for arch in $arches; do
    cargo lambda build --release --bin backlog-scaler-lambda "--${arch/_/-}"
    bootstrap=$target/lambda/backlog-scaler-lambda/bootstrap
    python3 -m zipfile -c "dist/backlog-scaler-lambda-$arch.zip" "$bootstrap" $authorities $notices LICENSE-*
    [ -e dist/backlog-scaler-lambda.zip ] || cp "dist/backlog-scaler-lambda-$arch.zip" dist/backlog-scaler-lambda.zip
done

if [ "$profile" != none ]; then
    # On Linux it is static, so that `guard` can be copied into any worker's image.
    linking=$([ "$(uname -s)" = Linux ] && echo + || echo -)crt-static
    cargo rustc --locked --profile "$profile" --bin backlog-scaler -- -C "target-feature=$linking"
    name=backlog-scaler-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed s/aarch64/arm64/)
    mkdir "dist/$name"
    cp "$target/${profile/dev/debug}/backlog-scaler" dist/backlog-scaler-lambda-*.zip $authorities "dist/$name"
    cp $notices README.md CHANGELOG.md LICENSE-* "dist/$name"
    [ "$(uname -s)" != Linux ] || cp scripts/Dockerfile "dist/$name"
    tar -czf "dist/$name.tar.gz" -C dist "$name"
    rm -r "dist/$name"
fi

rm $authorities $notices
cd dist
shasum -a 256 backlog-scaler-* > SHA256SUMS
cat SHA256SUMS
