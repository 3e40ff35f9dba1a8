#!/usr/bin/env bash
# Installs the CLI from its package and from git, and uses each outside the checkout.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$1
export AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=made-up AWS_SECRET_ACCESS_KEY=made-up

cargo package --workspace --exclude backlog-scaler-gauntlet --locked --no-verify --allow-dirty
version=$(cargo pkgid -p backlog-scaler | sed 's/.*[@#]//')
for crate in backlog-scaler backlog-scaler-{core,guard}; do
    tar -xzf "$CARGO_TARGET_DIR/package/$crate-$version.crate" -C "$scratch"
done
# The other crates are in no registry yet, so their own packages stand in.
core="patch.crates-io.backlog-scaler-core.path='$scratch/backlog-scaler-core-$version'"
guard="patch.crates-io.backlog-scaler-guard.path='$scratch/backlog-scaler-guard-$version'"
# With --debug and the setting from .cargo/config.toml, the dependencies that the tests have built are reused.
export AWS_LC_SYS_NO_JITTER_ENTROPY=1
cargo install --locked --debug --config "$core" --config "$guard" \
    --root "$scratch/package" --path "$scratch/backlog-scaler-$version"
cargo install --locked --debug --root "$scratch/git" --git "file://$checkout" backlog-scaler

cd "$scratch"
echo 'scalers: {name: jobs, sources: {sqs: {queue: jobs}}, fleet: {asg: {name: workers}}, target: 9}' > scalers.yaml
for cli in package/bin/backlog-scaler git/bin/backlog-scaler; do
    $cli simulate | grep '519 s' > /dev/null
    $cli doctor --config scalers.yaml --offline | grep 'Nothing to mend' > /dev/null
    $cli stack --config scalers.yaml 2> notes | grep 'TargetValue: 9' > /dev/null
    grep -q 'make dist' notes
    # Nothing listens at the endpoint, so the tick runs and names the call that failed.
    $cli run --config scalers.yaml --region eu-west-1 > /dev/null 2> errors || [ $? = 1 ]
    grep -q 'sqs:GetQueueUrl on queue "jobs"' errors
done
echo "Both installations work."
