#!/usr/bin/env bash
# Runs a database on loopback from an empty folder, or again from the same one. For tests and benchmarks.
# Usage: run_database.sh postgres|mariadb|pgbouncer FOLDER PORT [PORT_OF_POSTGRES]
# Each has the database `shop` and offers TLS. The user `root` needs no password.
set -euo pipefail
kind=$1 folder=$2 port=$3
PATH=$PATH:/usr/sbin:$(echo /usr/lib/postgresql/*/bin | tr ' ' :)
[ -e "$folder/ca.pem" ] || "$(dirname "$0")/make_certificate.sh" "$folder"
cd "$folder"

as_user=()
if [ "$(id -u)" = 0 ]; then
    chown -R nobody .
    as_user=(setpriv --reuid nobody --regid nogroup --clear-groups)
fi

case $kind in
postgres)
    if [ ! -d data ]; then
        "${as_user[@]}" initdb --no-sync --username root --encoding UTF8 --locale C data
        printf 'host all root 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n' > data/pg_hba.conf
        echo 'create database shop' | "${as_user[@]}" postgres --single -D data postgres
    fi
    # A zone far from UTC, which must make no difference.
    exec "${as_user[@]}" postgres -D data -h 127.0.0.1 -p "$port" -k '' -c fsync=off -c timezone=Pacific/Kiritimati \
        -c ssl=on -c ssl_cert_file=../server.pem -c ssl_key_file=../server.key
    ;;
mariadb)
    # As it starts, a server deletes every temporary table in its tmpdir, whichever server is using it.
    options=(--no-defaults --datadir="$PWD/data" --tmpdir="$PWD")
    [ -d data ] || "${as_user[@]}" mariadb-install-db "${options[@]}" --auth-root-authentication-method=normal --skip-test-db
    echo 'create database if not exists shop character set utf8mb4;' > start.sql
    exec "${as_user[@]}" mariadbd "${options[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$PWD/socket" \
        --init-file="$PWD/start.sql" --default-time-zone=+13:00 --ssl-cert="$PWD/server.pem" --ssl-key="$PWD/server.key" \
        --innodb-flush-log-at-trx-commit=0 --log-bin=binlog --server-id="$port"
    ;;
pgbouncer)
    printf '%s\n' '[databases]' "shop = host=127.0.0.1 port=$4 user=root" '[pgbouncer]' 'listen_addr = 127.0.0.1' \
        "listen_port = $port" 'unix_socket_dir =' 'auth_type = any' 'pool_mode = transaction' 'default_pool_size = 1' > pool.ini
    exec "${as_user[@]}" pgbouncer pool.ini
    ;;
esac
