"""`--env-file`, and that no file is read without it."""

import os

import pytest


@pytest.fixture
def env_file(site, monkeypatch):
    monkeypatch.delenv("TOKEN", raising=False)
    monkeypatch.chdir(site.folder)
    site.configure(team={"token": "${TOKEN}"})
    path = site.folder / ".env"
    path.write_text("TOKEN=hunter22\n")
    return path


def test_no_file_is_read_unasked_and_the_error_names_the_option(cli, site, env_file):
    error = cli("check", site.config).error
    assert "TOKEN is not set; a .env file is read only if you name it, as in --env-file .env" in error


def test_a_variable_that_the_file_lacks_is_named_with_the_file(cli, site, env_file):
    env_file.write_text("OTHER=1\n")
    assert "TOKEN is not set, and is not in .env" in cli("check", site.config, "--env-file", ".env").error


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (b"TOKEN=hunter22", "hunter22"),
        (b"\xef\xbb\xbfTOKEN=hunter22\r\nOTHER=1\r\n", "hunter22"),
        (b"# the bot\n\n  export TOKEN = hunter22  # since May\n\n", "hunter22"),
        (b'TOKEN="hunter #22"\r\n', "hunter #22"),
        (b"TOKEN='a$b${HOME}=c'\n", "a$b${HOME}=c"),
        ("TOKEN=пароль\n".encode(), "пароль"),
    ],
    ids=["bare", "windows", "shell", "quoted", "dollars", "unicode"],
)
def test_a_file_as_people_save_it_gives_the_value(cli, site, env_file, content, value):
    env_file.write_bytes(content)
    assert cli("check", "--connect", site.config, "--env-file", env_file).status == 0
    assert site.life[0] == f"start {value}"


def test_the_files_variables_stay_out_of_what_a_child_inherits(cli, site, env_file):
    assert cli("check", site.config, "--env-file", env_file).status == 0
    assert "TOKEN" not in os.environ


def test_the_environment_wins(cli, site, env_file, monkeypatch):
    monkeypatch.setenv("TOKEN", "from-outside")
    cli("check", "--connect", site.config, "--env-file", env_file)
    assert site.life[0] == "start from-outside"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"A=1\r\n\r\n\r\nTOKEN: hunter22\r\n", "line 4: expected NAME=VALUE"),
        (b'TOKEN="hunter22\n', "line 1: expected NAME=VALUE, with any quotes closed"),
        (b"TOKEN=wrapped-\nhunter22\n", "line 2: expected NAME=VALUE"),
        ("TOKEN=hunter22".encode("utf-16"), "line 1: is not UTF-8"),
        (None, "cannot be read: No such file"),
    ],
    ids=["yaml", "unclosed", "wrapped", "utf-16", "missing"],
)
def test_a_bad_file_is_named_with_the_line_and_never_quoted(cli, site, env_file, content, cause):
    env_file.write_bytes(content) if content else env_file.unlink()
    error = cli("check", site.config, "--env-file", ".env").error
    assert error.startswith(f".env: {cause}")
    assert "hunter22" not in error


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("check router.toml --env-file .env", 0),
        ("replay - --config router.toml --env-file .env", 0),
        ("status router.toml --env-file .env", 1),
        ("why router.toml --env-file .env", 0),
        ("outbox router.toml list --env-file .env", 0),
        ("users router.toml set team sam user --env-file .env", 0),
        ("users --env-file .env router.toml", 0),
        ("users --env-file=.env router.toml", 0),
    ],
)
def test_every_subcommand_that_reads_a_configuration_takes_it(cli, site, env_file, words, status):
    site.configure(store={"path": "${STORE}"}, layers={"roles": {"admins": {"team": ["${OWNER}"]}}})
    env_file.write_text("STORE=kept.db\nOWNER=mara\n")
    result = cli(*words.split())
    assert (result.status, "is not set" in result.err) == (status, False)
    without = words.replace("--env-file", "").replace("=", "").replace(".env", "")
    assert "--env-file" in cli(*without.split()).error
