"""Real servers on loopback, started once and stopped at the end."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

PASSWORD = "s3cr@t/Pa:ss"
_bucket_numbers = itertools.count()


@pytest.fixture
def spec(tmp_path):
    """Return a function that writes a spec, which by default drops the rows where x > 100."""

    def write(rule=(), name="spec.yaml", **keys):
        defaults = {"column": "x", "detector": "range", "max": 100, "action": "drop", "reason": "r"}
        (tmp_path / name).write_text(yaml.safe_dump({"rules": [defaults | dict(rule)], **keys}))
        return name

    return write


@pytest.fixture
def files(tmp_path):
    """Return a function that writes `contents`, and returns every file's text by name."""

    def write(contents=()):
        for name, text in dict(contents).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return {
            path.relative_to(tmp_path).as_posix(): path.read_bytes().decode(errors="replace")
            for path in sorted(tmp_path.rglob("*"))
            if path.is_file()
        }

    return write


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgresql_server():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not programs:
        pytest.skip("PostgreSQL is not installed: apt-get install postgresql")
    server_directory, port = Path(tempfile.mkdtemp()), find_free_port()
    # The server cannot run as root.
    user = "postgres" if os.geteuid() == 0 else None
    (server_directory / "password").write_text(PASSWORD)
    if user:
        shutil.chown(server_directory, user)

    def run(program, *arguments):
        command_line = [
            programs[-1].with_name(program),
            "-D",
            server_directory / "data",
            *arguments,
        ]
        subprocess.run(
            command_line, user=user, cwd=server_directory, check=True, stdout=subprocess.DEVNULL
        )

    run("initdb", "-N", "-Utester", "-Apassword", "-EUTF8", "--no-locale", "--pwfile=password")
    options = f"-p {port} -h 127.0.0.1 -k '' -F"
    run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
    yield port
    run("pg_ctl", "-m", "immediate", "stop")
    shutil.rmtree(server_directory)


class PostgreSQL:
    def __init__(self, port, name):
        self.port, self.name, self.password = port, name, PASSWORD
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/{name}"

    def __call__(self, *statements):
        """Run `statements`, and return their rows as psql prints them."""
        program = sorted(Path("/usr/lib/postgresql").glob("*/bin/psql"))[-1]
        command_line = [
            program,
            "-XqAt",
            "-vON_ERROR_STOP=1",
            "-h127.0.0.1",
            f"-p{self.port}",
            "-Utester",
        ]
        process = subprocess.run(
            [*command_line, self.name, *(f"-c{sql}" for sql in statements)],
            env={"PGPASSWORD": PASSWORD, "PGCLIENTENCODING": "UTF8"},
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.splitlines()


@pytest.fixture
def postgresql(postgresql_server):
    """Return an empty database, which is called with SQL statements."""
    database = PostgreSQL(postgresql_server, "postgres")
    database("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    return database


@pytest.fixture
def sqlite(tmp_path):
    """Return a function that runs SQL on shop.db, and returns the last statement's rows."""
    import sqlite3

    def run(*statements):
        with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as database:
            return [database.execute(sql).fetchall() for sql in statements][-1]

    return run


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


class Bucket:
    def __init__(self, client):
        self.client, self.name = client, f"bucket{next(_bucket_numbers)}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def __call__(self, contents=()):
        """Upload `contents`, and return every object's text by key."""
        for key, text in dict(contents).items():
            self.client.put_object(Bucket=self.name, Key=key, Body=text)
        keys = [o["Key"] for o in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])]
        bodies = (self.client.get_object(Bucket=self.name, Key=key)["Body"] for key in keys)
        return {key: body.read().decode() for key, body in zip(keys, bodies, strict=True)}


@pytest.fixture
def bucket(s3_server, monkeypatch):
    import boto3

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with closing(boto3.session.Session().client("s3", endpoint_url=s3_server)) as client:
        yield Bucket(client)
