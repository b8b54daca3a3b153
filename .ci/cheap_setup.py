"""A plugin that tox gives pytest. It saves work that Python and OpenSSL would repeat from test to test."""

import gc
import os
import ssl

# With Python's defaults, a quarter of the time goes on searching the same modules and tests for cycles.
gc.set_threshold(50_000, 5, 5)

# Each HTTP client would parse the whole bundle of authorities. From their folder it reads only what it needs.
if folder := ssl.get_default_verify_paths().capath:
    os.environ.update(SSL_CERT_FILE="", SSL_CERT_DIR=folder)


def pytest_collection_finish() -> None:
    gc.collect()  # pytest reports what fails in a finalizer, so no garbage may be frozen
    gc.freeze()
