import socket

ONLY_LOOPBACK = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]  # with no capabilities


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]
