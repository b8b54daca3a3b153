"""Runs a command in a new network namespace, where only the test's fake model can be reached.

Usage, under `unshare`: SOCKET PORT COMMAND... It hands the test a listener of the namespace through SOCKET.
"""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS, IFF_UP = 0x8914, 1

if __name__ == "__main__":
    _, descriptor_socket, port, *command = sys.argv
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with socket.create_server(("127.0.0.1", int(port))) as listener, socket.socket(socket.AF_UNIX) as test:
        test.connect(descriptor_socket)
        socket.send_fds(test, [b"."], [listener.fileno()])
    os.execvp(command[0], command)
