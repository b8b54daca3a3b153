"""The real command, on a terminal and in a pipe."""

import os
import select
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress

from cli_rig import COMMAND, PATIENCE, environment, eventually

MESSAGE = '{"chat_id": "c", "sender_id": "s", "content": "hi"}\n'


@contextmanager
def on_terminal(*arguments):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    variables = environment(TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1", PYTHONUTF8="1")
    process = subprocess.Popen(
        [COMMAND, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=variables
    )
    os.close(theirs)
    unread = bytearray()

    def expect(text):
        def has_come():
            with suppress(OSError):  # the process has ended
                if select.select([ours], [], [], 0)[0]:
                    unread.extend(os.read(ours, 65_536))
            return text.encode() in unread

        eventually(has_come)
        del unread[: unread.index(text.encode())]

    try:
        yield process, lambda keys: os.write(ours, keys.encode()), expect
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_the_demo_steps_through_its_tour_completes_names_and_leaves_on_ctrl_d():
    with on_terminal("demo") as (process, press, expect):
        expect("(1/")
        press("\r")
        expect("buffered")
        expect("(2/")
        press("sa\t")
        expect("m:")
        press("@Clawia hi\r")
        expect("I heard you, sam: hi")
        expect("(2/")
        press("\x04")
        expect("channel-router init")
        assert process.wait(PATIENCE) == 0


def test_replay_has_a_progress_bar_on_a_terminal(tmp_path):
    (tmp_path / "talk.jsonl").write_text(MESSAGE * 3)
    with on_terminal("replay", tmp_path / "talk.jsonl") as (process, _, expect):
        expect("Replaying")
        expect("3/3")
        expect("3 messages replayed")
        assert process.wait(PATIENCE) == 0


def test_a_reader_that_leaves_early_causes_no_error(tmp_path):
    (tmp_path / "talk.jsonl").write_text(MESSAGE * 3000)
    for arguments in (["replay", tmp_path / "talk.jsonl", "--json"], ["demo"]):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([COMMAND, *arguments], **pipes) as process:
            process.stdout.close()
            assert (process.stderr.read(), process.wait(PATIENCE)) == (b"", 0)


def test_one_interrupt_ends_a_demo_that_waits_for_a_pipe_in_a_narrow_encoding():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([COMMAND, "demo"], env=environment(PYTHONIOENCODING="ascii"), **pipes) as process:
        process.stdin.write(b"hello\n")
        process.stdin.flush()
        assert any(b"buffered" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert (process.wait(PATIENCE), process.stderr.read()) == (-signal.SIGINT, b"")
