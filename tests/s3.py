"""S3 for tests: moto's server on loopback, started once for the session."""

import logging
import os
import re
import threading
import uuid
from functools import cache

import pytest

# (method, path and query) of each request since the current test's bucket was made.
requests = []
# The status with which to fail each request whose path or query matches the key.
failures = {}


@cache
def _start_server():
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)
    one_at_a_time = threading.Lock()

    def counting(environ, start_response):
        requests.append((environ["REQUEST_METHOD"], environ["RAW_URI"]))
        for pattern, status in list(failures.items()):
            if re.search(pattern, environ["RAW_URI"]):
                start_response(f"{status} Failed", [("Content-Length", "0")])
                return []
        with one_at_a_time:  # each request to S3 is atomic, and moto's are not
            return moto(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, counting, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        del os.environ[name]
    # These stay set, so that nothing later in the session can reach a real account.
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.port}",
        AWS_ACCESS_KEY_ID="dummy-key",
        AWS_SECRET_ACCESS_KEY="dummy-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_MAX_ATTEMPTS="1",
        no_proxy="127.0.0.1",
    )


@pytest.fixture
def s3():
    """The URL of a new, empty bucket. Commands that a test starts reach it too."""
    import fsspec

    _start_server()
    bucket = f"bucket-{uuid.uuid4().hex[:12]}"
    fsspec.filesystem("s3").mkdir(bucket)
    requests.clear()
    failures.clear()
    return f"s3://{bucket}"
