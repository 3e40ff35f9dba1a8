#!/usr/bin/env bash
# The tests run against real brokers, databases and clients. As root on Debian this installs them; otherwise it says how.
set -euo pipefail

missing=()
command -v redis-server > /dev/null || missing+=(redis-server)
[ -x /usr/lib/rabbitmq/bin/rabbitmq-server ] || command -v rabbitmq-server > /dev/null || missing+=(rabbitmq-server)
ruby -e 'require "sidekiq"' 2> /dev/null || missing+=(ruby-sidekiq)
compgen -G '/usr/lib/postgresql/*/bin/postgres' > /dev/null || missing+=(postgresql)
[ -x /usr/sbin/mariadbd ] || missing+=(mariadb-server)
[ -x /usr/sbin/pgbouncer ] || missing+=(pgbouncer)
ruby -e 'gem "pg"; gem "delayed_job_active_record"' 2> /dev/null || missing+=(ruby-delayed-job-active-record ruby-pg)
[ -d /usr/share/php/Illuminate/Queue ] || missing+=(php-cli php-pgsql php-illuminate-{queue,database,events})
command -v npm > /dev/null || missing+=(npm)
command -v faketime > /dev/null || missing+=(faketime)
command -v openssl > /dev/null || missing+=(openssl)
[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get > /dev/null; then
    echo "The tests need more. On Debian or Ubuntu: sudo apt-get install ${missing[*]}" >&2
    exit 1
fi
echo "Installing ${missing[*]}"
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes "${missing[@]}"
