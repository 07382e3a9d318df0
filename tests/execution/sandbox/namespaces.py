import socket

_SET_UP = 'ip link set lo up && mount -n -t tmpfs tmpfs /run && exec "$@"'
ONLY_LOOPBACK = ["unshare", "--net", "--mount", "--map-root-user", "sh", "-c", _SET_UP, "sh"]
ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"]  # with no capabilities


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]
