#!/bin/sh
# Takes a fresh Raspberry Pi OS or Debian to a running rimegate service: sudo systemd/install.sh
# Run it again to upgrade. The config and the database are kept.
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)
config=/etc/rimegate/rimegate.toml

if [ "$(id -u)" != 0 ]; then
    echo "Run this as root: sudo $0" >&2
    exit 1
fi

if ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv
fi
/usr/bin/python3 -m venv /opt/rimegate
/opt/rimegate/bin/pip install --quiet --prefer-binary "$here/.."

id rimegate >/dev/null 2>&1 ||
    useradd --system --user-group --home-dir /var/lib/rimegate --shell /usr/sbin/nologin rimegate
install -d -o rimegate -g rimegate -m 0750 /var/lib/rimegate
install -d -g rimegate -m 2750 /etc/rimegate
if [ ! -e "$config" ]; then
    /opt/rimegate/bin/rimegate -c "$config" init >/dev/null
    sed -i 's|^## database = .*|database = "/var/lib/rimegate/rimegate.db"|' "$config"
    chmod 0640 "$config" /etc/rimegate/devices.csv
fi
ln -sf /opt/rimegate/bin/rimegate /opt/rimegate/bin/rimegate-sim /usr/local/bin/

install -m 0644 "$here/rimegate.service" /etc/systemd/system/
systemctl daemon-reload
systemctl enable rimegate
systemctl restart rimegate

cat <<END
rimegate is running. Next:
  sudoedit /etc/rimegate/devices.csv    list your sensors
  sudoedit $config  choose an input and an upstream
  sudo rimegate status
END
