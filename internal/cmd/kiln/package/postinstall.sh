#!/bin/sh
# Makes the service's user. The service starts only when its operator enables it.
set -e
id kiln >/dev/null 2>&1 || useradd --system --user-group --no-create-home --shell /usr/sbin/nologin kiln
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
