"""A command begins to read its profile before it has opened it. That must change no answer."""

import os

import pytest
from support.files import plain
from support.profiles import SLOW_LOADER
from support.running import cli

import tfwire
from tfwire._cli import program
from tfwire._formats.xspace import events, head_start

pytestmark = pytest.mark.skipif(tfwire.backend != "native", reason="it needs the GIL let go")


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setattr(head_start, "_SIZES", range(1, 1 << 30))
    monkeypatch.setattr(head_start, "_begun", [])
    (folder := tmp_path / "plugins" / "profile" / "2026").mkdir(parents=True)
    (path := folder / "host.xplane.pb").write_bytes(plain(SLOW_LOADER))
    return path


def begin(*arguments):
    program._begin_reading("summary", *map(str, arguments))
    for reading in head_start._begun:
        reading.join()


@pytest.mark.parametrize("is_folder", [False, True])
def test_what_was_begun_is_used_and_let_go(profile, tmp_path, monkeypatch, is_folder):
    source = tmp_path if is_folder else profile
    expected = cli("summary", "--json", source).out
    begin("--json", source)
    monkeypatch.setattr(events, "of_planes", None)
    assert cli("summary", "--json", source).out == expected and not head_start._begun


def test_a_file_that_changed_meanwhile_is_read_again(profile):
    begin(profile)
    modified = profile.stat().st_mtime_ns
    profile.write_bytes(profile.read_bytes().replace(b"load_batch", b"read_batch"))
    os.utime(profile, ns=(modified + 10**9,) * 2)
    assert "`read_batch`" in cli("summary", profile).out


@pytest.mark.parametrize("tail", [b"\x0a\x7f", b"\x0a\x03\x12\x01\xff"], ids=["cut", "bad plane"])
def test_damage_is_told_as_it_would_have_been(profile, tail):
    profile.write_bytes(profile.read_bytes() + tail)
    expected = cli("summary", profile)
    begin(profile)
    assert cli("summary", profile) == expected and "warning" in expected.err


def test_a_limit_on_size_keeps_it_from_beginning(profile):
    begin(profile, "--max-record=100")
    assert not head_start._begun
