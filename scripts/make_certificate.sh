#!/usr/bin/env bash
# Writes ca.pem, and server.pem and server.key for loopback, into the folder given. For tests and benchmarks.
set -euo pipefail
cd "$1"
new=(openssl req -x509 -newkey rsa:2048 -nodes -days 2)
"${new[@]}" -subj /CN=test-authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign 2> /dev/null
"${new[@]}" -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1 2> /dev/null
