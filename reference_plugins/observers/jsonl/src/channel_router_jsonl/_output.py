"""The file, pipe or terminal that takes the lines. Any call may block, so none runs on the event loop."""

import errno
import os
import select
import stat
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

#: Bytes in one write to a file.
MAX_WRITE = 1 << 20
#: Seconds that one call waits for a pipe, or for logrotate to make the next file.
WAIT = 0.1


class Output:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._fd: int | None = None
        self._is_file = self._needs_line_break = False
        #: The bytes of the first line that are out already, and the file's size just after them.
        self._begun = self._size = 0

    def __str__(self) -> str:
        return str(self._path or "standard output")

    def open(self) -> None:
        """A FIFO that has no reader yet stays closed, and `write` tries it again."""
        try:
            self._open()
        except OSError as error:
            if not (error.errno == errno.ENXIO and self._path and self._path.is_fifo()):
                raise

    def close(self) -> None:
        fd, self._fd, self._begun, self._needs_line_break = self._fd, None, 0, False
        if fd is not None:
            os.close(fd)

    def write(self, lines: Iterable[bytes]) -> int:
        """Write some of the lines, and return how many are out whole. Offer the others again."""
        fd = self._current_fd()
        if not (self._is_file or _has_room(fd)):
            return 0
        if self._needs_line_break:
            os.write(fd, b"\n" if os.fstat(fd).st_size else b"")
            self._needs_line_break = False
        if self._begun and self._is_file and os.fstat(fd).st_size < self._size:
            self._begun = 0  # the line's start went when the file was truncated
        # A pipe takes this much at once or not at all, so another writer's output cannot split a line.
        data = b"".join(_first(lines, MAX_WRITE if self._is_file else select.PIPE_BUF))
        try:
            end = self._begun + os.write(fd, data[self._begun :])
        except BlockingIOError:
            return 0
        self._begun = end - (data.rfind(b"\n", 0, end) + 1)
        if self._begun:
            self._size = os.fstat(fd).st_size
        return data.count(b"\n", 0, end)

    def _current_fd(self) -> int:
        if self._path and self._fd is not None:
            try:
                if not os.path.samestat(self._path.stat(), os.fstat(self._fd)):
                    self.close()
            except FileNotFoundError:
                self.close()
                time.sleep(WAIT)  # logrotate's `create` fails if the file is there before it
        return self._open() if self._fd is None else self._fd

    def _open(self) -> int:
        if self._path:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
            self._fd = fd = os.open(self._path, flags, 0o600)
        elif sys.__stdout__:
            # Not through `sys.stdout`, whose lock a blocked write would hold against the process's exit.
            self._fd = fd = os.dup(sys.__stdout__.fileno())
        else:
            raise OSError(errno.EBADF, "it is closed")
        self._is_file = stat.S_ISREG(os.fstat(fd).st_mode)
        if self._path and self._is_file:
            with suppress(PermissionError):  # its owner is another user, who has chosen the mode
                os.fchmod(fd, 0o600)
            self._needs_line_break = _ends_within_a_line(self._path)
        return fd


def _has_room(fd: int) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLOUT)
    return bool(poll.poll(WAIT * 1000))


def _first(lines: Iterable[bytes], limit: int) -> list[bytes]:
    """At least one line, and more while they fit."""
    chosen: list[bytes] = []
    for line in lines:
        limit -= len(line)
        if limit < 0 and chosen:
            break
        chosen.append(line)
    return chosen


def _ends_within_a_line(path: Path) -> bool:
    """As after a crash, or a run that ended on a full disk."""
    with suppress(OSError), path.open("rb") as file:  # it may be empty, or not for us to read
        file.seek(-1, os.SEEK_END)
        return file.read(1) != b"\n"
    return False
