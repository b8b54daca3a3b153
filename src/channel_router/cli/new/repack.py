"""Makes a wheel of an installed package, for when the clone that it came from is gone."""

import base64
import csv
import hashlib
import io
import zipfile
from importlib import metadata

#: The rest of a dist-info folder is the installer's own.
_FROM_THE_WHEEL = ("METADATA", "WHEEL")


def repack(distribution: str) -> tuple[str, bytes] | None:
    """Return the wheel's file name and content, or None if the installer did not list the package's files."""
    installed, package = metadata.distribution(distribution), distribution.replace("-", "_")
    stem = f"{package}-{installed.version}"
    listed = [file for file in installed.files or () if file.suffix != ".pyc"]
    code = [file for file in listed if file.parts[0] == package]
    if not code:
        return None
    files = code + [file for file in listed if file.name in _FROM_THE_WHEEL]
    record_name, record, content = f"{stem}.dist-info/RECORD", io.StringIO(), io.BytesIO()
    rows = csv.writer(record)
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as wheel:
        for file in files:
            data = file.read_binary()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            wheel.writestr(str(file), data)
            rows.writerow([file, f"sha256={digest}", len(data)])
        rows.writerow([record_name, "", ""])
        wheel.writestr(record_name, record.getvalue())
    return f"{stem}-py3-none-any.whl", content.getvalue()
