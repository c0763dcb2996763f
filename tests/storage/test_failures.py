"""Only what is missing or damaged counts as absent."""

import errno
import gzip
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from pandas.testing import assert_frame_equal

from pca_tasks import InputError, PcaError, TransientError, load_run
from pca_tasks.errors import redact
from pca_tasks.storage.locations import AbsentError, storage_errors
from tests.s3 import failures
from tests.sources.reading import plan, read
from tests.support import fit, low_rank

TABLE = low_rank()
STATUSES = [(500, TransientError), (429, TransientError), (403, InputError)]


def client_error(module, name, **attributes):
    """An error with the module, name and attributes of a client's that is not installed."""
    return type(name, (Exception,), {"__module__": module, **attributes})("refused")


def wrapped(outer, cause):
    outer.__cause__ = cause
    return outer


def azure(status):
    return client_error("azure.core.exceptions", "HttpResponseError", status_code=status)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (FileNotFoundError("x"), AbsentError),
        (PermissionError("x"), InputError),
        (TimeoutError(), TransientError),
        (OSError(errno.ENOSPC, "full"), PcaError),
        (client_error("gcsfs.retry", "HttpError", code=503), TransientError),
        (client_error("gcsfs.retry", "HttpError", code="429"), TransientError),
        (client_error("gcsfs.retry", "HttpError", code=401), InputError),
        (azure(500), TransientError),
        (azure(403), InputError),
        (azure(404), AbsentError),
        (client_error("azure.core.exceptions", "ServiceRequestError"), TransientError),
        (wrapped(RuntimeError("Failed to remove"), azure(503)), TransientError),
        (wrapped(FileNotFoundError("x"), azure(403)), InputError),
        (wrapped(FileNotFoundError("x"), TimeoutError()), TransientError),
        (KeyError("a fault of ours"), KeyError),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_each_failure_gets_its_class(error, kind):
    with pytest.raises(kind) as raised, storage_errors("read", "here"):
        raise error
    assert type(raised.value) is kind


@pytest.mark.parametrize(("status", "kind"), STATUSES)
@pytest.mark.parametrize("name", ["latest.json", "manifest.json"])
def test_a_failure_to_read_the_latest_run_loses_nothing(s3, name, status, kind):
    newest = fit(TABLE, s3, as_of="2026-03-02")
    failures[f"{newest.id}/{name}" if name == "manifest.json" else name] = status
    with pytest.raises(kind, match=name):
        fit(TABLE, s3, as_of="2026-03-01", output__keep_runs=1, decompose__align=False)
    failures.clear()
    assert load_run(s3).id == newest.id
    assert len(newest.scores) == len(TABLE)


@pytest.mark.parametrize(("status", "kind"), STATUSES)
@pytest.mark.parametrize(
    ("path", "failing"), [("d/b/t.parquet", "b/t.parquet"), ("d/*/*.parquet", "prefix=d%2Fb%2F&")]
)
def test_a_failure_to_list_the_input_is_no_shorter_list(s3, path, failing, status, kind):
    for folder in "ab":
        fsspec.filesystem("s3").pipe_file(f"{s3}/d/{folder}/t.parquet", TABLE.to_parquet())
    failures[failing] = status
    with pytest.raises(kind, match=r"Cannot (read|list) .*d/b"):
        plan(f"{s3}/{path}")


@pytest.mark.parametrize("path", ["d", "d/*.parquet"])
def test_leave_to_list_and_read_a_folder_is_enough(s3, path):
    fsspec.filesystem("s3").pipe_file(f"{s3}/top/d/t.parquet", TABLE.to_parquet())
    failures[r"/top/d$|/%2A|prefix=(?!top%2Fd%2F)"] = 403
    assert_frame_equal(read(f"{s3}/top/{path}"), TABLE)


class Compressing(BaseHTTPRequestHandler):
    """Counts ranges in a compressed copy if the client takes one. /STATUS fails."""

    def do_GET(self):
        name = self.path[1:].partition("?")[0]
        if name.isdigit():
            return self.send_error(int(name))
        content = TABLE.to_csv(index=False).encode()
        is_encoded = "gzip" in self.headers["Accept-Encoding"]
        for _ in range(name.endswith(".gz") + is_encoded):
            content = gzip.compress(content, mtime=0)
        if span := self.headers["Range"]:
            start, end = map(int, span.removeprefix("bytes=").split("-"))
            content = content[start : min(end + 1, len(content) - is_encoded)]
        self.send_response(206 if span else 200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Encoding", "gzip" if is_encoded else "identity")
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def web():
    with ThreadingHTTPServer(("127.0.0.1", 0), Compressing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("status", "kind"), [*STATUSES, (404, InputError)])
def test_a_web_servers_failure_keeps_its_meaning_and_no_signature(web, status, kind):
    address = f"{web}/{status}?sig=hush"
    with pytest.raises(
        kind, match="No Parquet" if status == 404 else f"/{status}: {status}"
    ) as raised:
        plan(address)
    assert "hush" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_signed_address_is_read_by_its_path_alone(web, name):
    address = f"{web}/site=a/{name}?credential=secret/2027/aws4_request&sig=a.b"
    assert_frame_equal(read(address), TABLE)
    assert plan(address).files[0].keys == (("site", "a"),)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("abfs://box@account.dfs.core.windows.net/a", "abfs://box@account.dfs.core.windows.net/a"),
        ("abfs://user:secret@account/a", "abfs://account/a"),
        ("abfs://secret@secret@account/a", "abfs://account/a"),
        ("https://secret@host/a?sig=secret and more", "https://host/a and more"),
    ],
)
def test_a_container_is_no_password(text, expected):
    assert redact(text) == expected
