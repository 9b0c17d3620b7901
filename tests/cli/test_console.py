"""Closed and broken standard streams, which only a real process has."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import logging, sys
from scratchlm.cli.main import run_and_report

def command():
    {}

sys.exit(run_and_report(command))
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def python(statement):
    return [sys.executable, "-c", PROGRAM.format(statement)]


def in_shell(statement, redirection):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *python(statement)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@posix_only
def test_a_closed_stream_is_empty_and_no_file_takes_its_place():
    statement = (
        "print(repr(sys.stdin.read()), open(sys.executable).fileno() > 2, file=sys.stderr); "
        "sys.stdout.write('result')"
    )
    assert in_shell(statement, "<&- >&-") == (0, "", "'' True\n")
    assert in_shell("raise OSError('no luck')", "2>&-") == (1, "", "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_result_that_cannot_be_printed_is_an_error():
    status, _, err = in_shell("print('result')", ">/dev/full")
    assert (status, err) == (1, "scratchlm: error: [Errno 28] No space left on device\n")


def test_a_reader_may_stop_reading_the_results():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(python("while True: print('result')"), **pipes) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_the_job_goes_on_when_nobody_reads_its_progress():
    statement = (
        "input(); print('epoch 1', file=sys.stderr); "
        "logging.getLogger('scratchlm').info('epoch 2'); print('saved')"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(python(statement), text=True, **pipes) as child:
        child.stderr.close()
        child.stdin.write("\n")
        child.stdin.flush()
        assert (child.stdout.read(), child.wait()) == ("saved\n", 0)


@posix_only
def test_a_thread_that_will_not_start_is_one_line():
    statement = "import threading as t; t.stack_size(2**60); t.Thread().start()"
    status, _, err = in_shell(statement, "")
    assert (status, err.count("\n")) == (1, 1)
    assert "smaller --threads" in err
