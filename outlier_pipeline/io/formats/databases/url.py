"""A database's URL, and a label for it that contains no password."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.models import Spec

CREDENTIALS_PATTERN = re.compile(r"([^:/?\[]*):(?!\d+(?:/[^/@]*)?\?\w+=)(.*)@(.*)", re.DOTALL)
"""What follows a URL's scheme, as the user, the password and the rest."""
PASSWORD_OPTION_PATTERN = re.compile(r"([?&]\w*password=)([^&]+)", re.IGNORECASE)
_URL_HINT = (
    "write postgresql://user:${PASSWORD}@host/name, sqlite:///relative or sqlite:////absolute"
)


@dataclass(frozen=True)
class DatabaseLocation(InputLocation):
    label: str
    path: Path | None = None
    """SQLite's file. None for PostgreSQL."""
    url: str = field(default="", repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def find_overwrite_conflict(self, path: StoragePath) -> str | None:
        suffixes = () if self.path is None else ("", "-wal", "-journal")
        files = (LocalPath(Path(f"{self.path}{suffix}")) for suffix in suffixes)
        overlaps = any(path.get_identities() & file.get_identities() for file in files)
        return "would overwrite the input's database" if overlaps else None

    def redact_secrets(self, message: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            message = message.replace(secret, "***")
        return message


def resolve_database_location(spec: Spec, key: Literal["input", "output"]) -> DatabaseLocation:
    """An output table is in the input's database unless it names another."""
    settings = getattr(spec.settings, key)
    if settings.database is None and spec.settings.input.database is not None:
        return resolve_database_location(spec, "input")
    if settings.database is None:
        message = "a table needs database: URL too"
        raise spec.document.build_error(SpecProblem((key,), message, _URL_HINT))
    url = spec.expand_variables(settings.database, key, "database").strip()
    if match := re.fullmatch(r"sqlite:///(.+)", url):
        path = spec.resolve_path(match[1], key, "database")
        return DatabaseLocation(str(path), path)
    # SQLAlchemy's URLs name a driver too.
    if match := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://(.*)", url, re.DOTALL):
        return _parse_postgresql_url(match[1])
    message = "database: expected the URL of a PostgreSQL or SQLite database"
    raise spec.document.build_error(SpecProblem((key, "database"), message, _URL_HINT))


def _parse_postgresql_url(remainder: str) -> DatabaseLocation:
    secrets = [value for _, value in PASSWORD_OPTION_PATTERN.findall(remainder)]
    credentials = ""
    # libpq would take part of a password with a bare @ or / for the host, and print it.
    if match := CREDENTIALS_PATTERN.fullmatch(remainder):
        user, password, remainder = match.groups()
        is_encoded = re.fullmatch(r"([\w.~!$&'()*+,;=:-]|%[0-9A-Fa-f]{2})*", password)
        encoded_password = password if is_encoded else quote(password, safe="")
        credentials, secrets = (
            f"{user.replace('@', '%40')}:{encoded_password}@",
            [*secrets, password, encoded_password],
        )
    variants = {variant for secret in secrets for variant in (secret, unquote(secret))} - {""}
    label = f"postgresql://{remainder.partition('?')[0].rpartition('@')[2]}"
    return DatabaseLocation(label, None, f"postgresql://{credentials}{remainder}", tuple(variants))
